"""The scores of one fit, held whole on the device."""

from typing import Any

import jax
from numpy.typing import NDArray

from transts_jax.api.estimation import run_estimator
from transts_jax.calibrators import Fitted, Method
from transts_jax.inputs.checks import Floats
from transts_jax.inputs.conversion import (
    TO_LOGITS,
    TO_PROBS,
    Kind,
    Rows,
    choose_zero_gap,
    fill_zeros,
)
from transts_jax.transition import Estimator

NUM_SAMPLE_ROWS = 256


class WholeScores:
    """Checked scores, with the steps of a fit. `BlockedScores` has the same for large ones.

    Attributes:
        zero_gap: What stands for a probability of 0, if there is one.
        sample: The first rows, as logits.
    """

    def __init__(self, table: Floats, kind: Kind, name: str, rows: Rows) -> None:
        self._table, self._kind, self._rows = table, kind, rows
        logits = rows.select(table, name, TO_LOGITS[kind])
        self.zero_gap = choose_zero_gap(logits)
        self._logits = logits if self.zero_gap is None else fill_zeros(logits, self.zero_gap)
        self._on_device = jax.device_put(self._logits)
        self.sample = self._logits[:NUM_SAMPLE_ROWS]

    def predicts_every_label(self) -> bool:
        """Whether each row's top class is its label."""
        parts = self.sample, self._logits
        return all((x.argmax(axis=1) == self._rows.labels[: len(x)]).all() for x in parts)

    def estimate(
        self, estimator: Estimator, options: dict[str, Any]
    ) -> tuple[Floats, NDArray[Any]]:
        """Returns the transition matrix and its support."""
        return run_estimator(estimator, self._on_device, self._rows, options)

    def fit(self, method: Method, transition: Floats | None, options: dict[str, Any]) -> Fitted:
        """Fits the method."""
        inputs: Any = self._on_device
        if method.reads_probs:
            inputs = self._rows.select(self._table, self._kind, TO_PROBS[self._kind])
        rows = self._rows
        return method.fit(inputs, rows.labels, transition, weights=rows.weights, **options)
