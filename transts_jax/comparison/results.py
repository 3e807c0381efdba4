"""What a comparison of methods found."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from transts_jax.api import Calibrator
from transts_jax.calibrators.auto.findings import Findings
from transts_jax.comparison.choice import RowLosses, choose, choose_at_ends
from transts_jax.comparison.curves import Curves
from transts_jax.comparison.overview import Overview
from transts_jax.correction.analyses import Corrections
from transts_jax.inputs.checks import Floats

UNCALIBRATED = "uncalibrated"


@dataclasses.dataclass(frozen=True)
class Result:
    """How one method did on the test rows. One that failed has only its notes.

    Attributes:
        notes: What a reader must know of the row, such as reasons to doubt it.
        usable: False for a row that is shown only for reference, such as an oracle.
        corrects_classes: Whether it is a form of NPC.
        row_losses: Its Brier score in each row, under each reading of the labels.
    """

    method: str
    metrics: dict[str, float] = dataclasses.field(default_factory=dict)
    curves: Curves | None = None
    calibrator: Calibrator | None = None
    notes: tuple[str, ...] = ()
    usable: bool = True
    corrects_classes: bool = False
    row_losses: RowLosses | None = dataclasses.field(default=None, repr=False, compare=False)

    @property
    def values(self) -> dict[str, float | None]:
        """The metrics and the temperature, by column name."""
        temperature = self.calibrator.temperature if self.calibrator else None
        return {**self.metrics, "temperature": temperature}


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Comparison:
    """Methods that were fitted on some rows and scored on others.

    Attributes:
        results: One for each method, and one for the uncalibrated scores.
        correction: Holds the matrix by which every metric was corrected, or is None if the test
            labels were taken as clean.
        findings: A fit of `auto`, whose own `findings` describe the given labels.
        clean_labels: Whether all the labels were declared clean.
        sensitivity: The ECE of TransTS at each percentile.
        true_transition: Known in simulations only.
        row_names: What to call each row that `findings` was fitted on.
        corrections: The analyses of NPC, if it was run.
        overview: What an audit of the rows shows.
        num_judges: If verified rows scored the methods, how many test rows of the random sample
            are verified.
    """

    title: str
    results: Sequence[Result]
    num_fit_rows: int
    num_test_rows: int
    num_classes: int
    class_names: Sequence[str] | None = None
    correction: Calibrator | None = None
    findings: Calibrator | None = None
    clean_labels: bool = False
    sensitivity: Mapping[float, float] = dataclasses.field(default_factory=dict)
    true_transition: Floats | None = None
    row_names: Any = None
    corrections: Corrections | None = None
    overview: Overview | None = None
    num_judges: int | None = None

    @property
    def label_findings(self) -> Findings | None:
        """What was found about the given labels, if anything was."""
        return self.findings.findings if self.findings else None

    @property
    def by_method(self) -> dict[str, Result]:
        """The results of the methods that did not fail."""
        return {result.method: result for result in self.results if result.metrics}

    @property
    def recommended(self) -> Result:
        """The method whose Brier score is best across the readings of the labels.

        No calibration is preferred if chance explains the winner's lead. NPC is chosen only if it
        clearly gains accuracy, and is then preferred to any calibrator.
        """
        before = self.by_method[UNCALIBRATED].metrics
        corrected = [x for x in self.by_method.values() if x.usable and x.corrects_classes]
        gains = [
            x
            for x in corrected
            if x.metrics["accuracy_low"] > before["accuracy_high"]
            and x.metrics["brier"] < before["brier"]
        ]
        if gains:
            return min(gains, key=lambda result: result.metrics["brier"])
        name = choose(losses := self._losses(), UNCALIBRATED)
        # A few checks cannot rank close methods, so the default stays unless it is clearly beaten.
        if self.num_judges and name != UNCALIBRATED and "auto" in losses:
            name = choose(losses, "auto")
        return self.by_method[name]

    @property
    def by_reading(self) -> dict[float, Result]:
        """The best method at the lowest and at the highest noise rate, if they clearly differ."""
        rows = self.by_method[UNCALIBRATED].row_losses
        names = rows and choose_at_ends(self._losses(), UNCALIBRATED)
        if not rows or not names:
            return {}
        rates = rows.noise_rates[0], rows.noise_rates[-1]
        return {rate: self.by_method[name] for rate, name in zip(rates, names, strict=True)}

    def _losses(self) -> dict[str, Floats]:
        """Those of the calibrators to choose from. Results made by hand have only their means."""
        usable = {x.method: x for x in self.by_method.values() if x.usable}
        usable = {name: x for name, x in usable.items() if not x.corrects_classes}
        by_row = {name: x.row_losses.losses for name, x in usable.items() if x.row_losses}
        if len(by_row) == len(usable):
            return by_row
        means = {name: x.metrics["brier"] for name, x in usable.items() if "brier" in x.metrics}
        return {name: np.full((1, 1), mean, np.float32) for name, mean in means.items()}
