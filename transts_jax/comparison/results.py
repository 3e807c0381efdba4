"""What a comparison of methods found."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from transts_jax.api import Calibrator
from transts_jax.calibrators.auto.findings import Findings
from transts_jax.comparison.curves import Curves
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
    """

    method: str
    metrics: dict[str, float] = dataclasses.field(default_factory=dict)
    curves: Curves | None = None
    calibrator: Calibrator | None = None
    notes: tuple[str, ...] = ()
    usable: bool = True
    corrects_classes: bool = False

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
        """The method with the lowest ECE, unless the rows cannot tell it from a safer choice.

        No calibration is the safest, then `auto`. A method that loses accuracy, or gains its ECE
        by a worse Brier score than no calibration has, is passed over. NPC is chosen only if it
        clearly gains accuracy, and is then preferred to any calibrator.
        """
        before = self.by_method[UNCALIBRATED].metrics
        candidates = {
            name: result
            for name, result in self.by_method.items()
            if result.usable
            and result.metrics["accuracy"] >= before["accuracy_low"]
            and result.metrics.get("brier", 0) <= before["brier"] + 0.01
        }
        corrected = [x for x in candidates.values() if x.corrects_classes]
        if gains := [x for x in corrected if x.metrics["accuracy_low"] > before["accuracy_high"]]:
            return min(gains, key=lambda result: result.metrics["brier"])
        candidates = {name: x for name, x in candidates.items() if not x.corrects_classes}
        best = min(candidates.values(), key=lambda result: result.metrics["ece"])
        if before["ece"] <= best.metrics["ece"] + 0.005:
            return candidates[UNCALIBRATED]
        auto = candidates.get("auto")
        return auto if auto and auto.metrics["ece"] <= best.metrics["ece_high"] else best
