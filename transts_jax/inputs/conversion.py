"""From what a caller has, logits or probabilities, to what methods take."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from transts_jax.core.softmax import apply_temperature
from transts_jax.inputs import checks
from transts_jax.inputs.checks import Floats, Ints

Kind = Literal["logits", "probs"]

# The log of the smallest normal float32: as close to a probability of 0 as arithmetic gets.
LOWEST_ZERO_GAP = float(np.log(np.finfo(np.float32).tiny))


def pick_kind(logits: Any, probs: Any) -> tuple[Kind, Any]:
    """Returns which of the two was given, and its value. The kind is never guessed."""
    if (logits is None) == (probs is None):
        raise TypeError("Pass exactly one of logits and probs=.")
    return ("logits", logits) if probs is None else ("probs", probs)


def _log_of_probs(values: Any, name: str) -> Floats:
    with np.errstate(divide="ignore"):
        return np.log(checks.check_probs(values, name)).astype(np.float32, copy=False)


# Each returns checked float32 logits of shape (N, K), with -inf for a probability of 0.
TO_LOGITS: dict[Kind, Callable[[Any, str], Floats]] = {
    "logits": checks.check_logits,
    "probs": _log_of_probs,
}


def _checked_probs(values: Any, name: str) -> Floats:
    return checks.check_probs(values, name).astype(np.float32, copy=False)


def _softmax_of_logits(values: Any, name: str) -> Floats:
    return np.asarray(apply_temperature(checks.check_logits(values, name), 1.0))


# Each returns checked float32 probabilities of shape (N, K). Zeros and ties stay as they are.
TO_PROBS: dict[Kind, Callable[[Any, str], Floats]] = {
    "logits": _softmax_of_logits,
    "probs": _checked_probs,
}


def _gap_below_each_row(logits: Floats) -> Floats:
    """The gap from each row's top logit to half of its smallest positive probability."""
    lowest = logits.min(axis=1, where=np.isfinite(logits), initial=np.inf)
    return lowest - logits.max(axis=1) - np.log(2, dtype=np.float32)


def choose_zero_gap(logits: Floats) -> float | None:
    """Says how far below its row's top logit a probability of 0 should be put, if there is one.

    No temperature can lift an exact 0, so one label on it would make the likelihood 0. A zero
    means "too small to record", and the smallest value that was recorded tells how small that
    is: 0.01 for a forest of 100 trees, 1e-45 for a float32 softmax. All the zeros of a row
    together get at most 1% of its top probability.
    """
    return None if logits.min() > -np.inf else lowest_gap(logits)


def lowest_gap(logits: Floats) -> float:
    """What `choose_zero_gap` gives for these rows, whether or not they hold a zero."""
    return float(min(_gap_below_each_row(logits).min(), np.log(0.01 / logits.shape[1])))


def fill_zeros(logits: Floats, zero_gap: float | None) -> Floats:
    """Replaces -inf by a logit `zero_gap` below the row's top, and below all its other logits."""
    if logits.min() > -np.inf:
        return logits
    gaps = np.minimum(_gap_below_each_row(logits), zero_gap or LOWEST_ZERO_GAP)
    return np.where(np.isneginf(logits), (logits.max(axis=1) + gaps)[:, None], logits)


class Rows(NamedTuple):
    """What goes with a table of scores, without the rows of weight 0.

    Attributes:
        num_classes: The number of score columns, or 2 for one binary score.
        labels: Class indices.
        weights: Positive weights, or None.
        class_names: Checked names, or None.
        ignored: Which of the caller's rows were dropped, or None if there are no weights.
    """

    num_classes: int
    labels: Ints
    weights: Floats | None
    class_names: tuple[str, ...] | None
    ignored: NDArray[np.bool_] | None

    def select(self, values: Any, name: str, check: Callable[[Any, str], Floats]) -> Floats:
        """Checks an array with a row for each of the caller's rows, and drops the ignored ones."""
        table = checks.as_score_table(values, name)
        num_rows = len(self.labels if self.ignored is None else self.ignored)
        checks.check_num_rows(table, name, num_rows, "labels")
        if self.ignored is None:
            return check(table, name)
        # Ignored rows are blanked, not yet dropped, so that messages give the caller's row numbers.
        filler = np.full(table.shape[1], 1 / table.shape[1], table.dtype)
        return check(np.where(self.ignored[:, None], filler, table), name)[~self.ignored]


def check_rows(
    table: Floats, name: str, labels: Any, weights: Any, class_names: Sequence[Any] | None
) -> Rows:
    """Checks what goes with a table of scores, and drops the rows of weight 0."""
    num_rows, num_classes = len(table), max(table.shape[1], 2)
    names = checks.check_class_names(class_names, num_classes)
    weights = None if weights is None else checks.check_weights(weights, num_rows, name)
    ignored = None if weights is None else weights == 0
    labels = checks.check_labels(
        labels, num_rows, num_classes, scores_name=name, class_names=names, ignored=ignored
    )
    if ignored is None:
        return Rows(num_classes, labels, None, names, None)
    return Rows(num_classes, labels[~ignored], weights[~ignored], names, ignored)
