"""Scoring probabilities against labels."""

from collections.abc import Sequence

import jax
from numpy.typing import ArrayLike

from transts_jax.api.options import check_option
from transts_jax.core.binning import NUM_BINS
from transts_jax.metrics import summarise
from transts_jax.scores.checks import as_score_table, check_probs
from transts_jax.scores.conversion import check_rows


def evaluate(
    probs: ArrayLike,
    labels: ArrayLike,
    *,
    weights: ArrayLike | None = None,
    class_names: Sequence[str] | None = None,
    num_bins: int = NUM_BINS,
) -> dict[str, float]:
    """Scores probabilities against labels, which are taken as true.

    Args:
        probs: Shape (N, K), or (N,) for the probability of class 1.
        labels: The class of each row: an index, or one of `class_names`.
        weights: One for each row. A weight of 0 drops the row.
        class_names: One for each class, in the order of the columns.
        num_bins: For the binned errors.

    Returns:
        `accuracy`, `ece`, `adaptive_ece`, `classwise_ece`, `nll` and `brier`, as fractions.

    Example:
        >>> round(evaluate([[0.9, 0.1], [0.9, 0.1]], [0, 1])["ece"], 4)
        0.4
    """
    table = as_score_table(probs, "probs")
    rows = check_rows(table, "probs", labels, weights, class_names)
    values = summarise(
        rows.select(table, "probs", check_probs),
        rows.labels,
        weights=rows.weights,
        num_bins=check_option("num_bins", num_bins, rows.num_classes),
    )
    return {name: float(value) for name, value in jax.device_get(values).items()}
