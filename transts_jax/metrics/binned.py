"""Calibration errors that compare one score with its outcome in bins."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from transts_jax.core.binning import (
    NUM_BINS,
    bin_sums,
    bins_between,
    equal_mass_edges,
    equal_width_bins,
)
from transts_jax.core.rows import blank_masked
from transts_jax.metrics.sums import (
    Rows,
    Sums,
    largest_gap,
    mean_gap,
    relative,
    weighted_residuals,
)


class Reliability(NamedTuple):
    """The data of a reliability diagram. An empty bin has share 0 and NaN for the rest."""

    share: Float[Array, " bins"]
    confidence: Float[Array, " bins"]
    accuracy: Float[Array, " bins"]


def reliability(
    confidence: Rows, correct: Rows, weights: Rows, num_bins: int = NUM_BINS
) -> Reliability:
    """Returns the share of rows, mean confidence and accuracy of each equal-width bin."""
    bins = equal_width_bins(confidence, num_bins)
    mass = bin_sums(bins, weights, num_bins)
    return Reliability(
        share=mass / mass.sum(),
        confidence=bin_sums(bins, weights * blank_masked(confidence, weights), num_bins) / mass,
        accuracy=bin_sums(bins, weights * blank_masked(correct, weights), num_bins) / mass,
    )


def equal_mass_bins(
    confidence: Rows, weights: Rows, num_bins: int, order: Int[Array, " n"] | None = None
) -> Int[Array, " n"]:
    """Returns each row's equal-mass bin. `order` sorts the confidences, if it is known."""
    return bins_between(confidence, equal_mass_edges(confidence, weights, num_bins, order=order))


def sum_each_by_bin(bins: Int[Array, " n"], num_bins: int, *columns: Rows) -> Array:
    """Returns the `bin_sums` of each column, in one reduction, which is quicker to compile."""
    return jax.vmap(lambda column: bin_sums(bins, column, num_bins))(jnp.stack(columns))


def residual_sums(
    bins: Int[Array, " n"], confidence: Rows, correct: Rows, weights: Rows, num_bins: int
) -> Sums:
    """Sums residuals and weights in the given bins."""
    residuals = weighted_residuals(confidence, correct, weights)
    return Sums(*sum_each_by_bin(bins, num_bins, residuals, weights))


def equal_width_sums(confidence: Rows, correct: Rows, weights: Rows, num_bins: int) -> Sums:
    """Sums residuals and weights in equal-width bins."""
    bins = equal_width_bins(confidence, num_bins)
    return residual_sums(bins, confidence, correct, weights, num_bins)


def ece(confidence: Rows, correct: Rows, weights: Rows, num_bins: int = NUM_BINS) -> Array:
    """Expected calibration error over equal-width bins (Naeini et al., 2015)."""
    return mean_gap(equal_width_sums(confidence, correct, relative(weights), num_bins))


def mce(confidence: Rows, correct: Rows, weights: Rows, num_bins: int = NUM_BINS) -> Array:
    """Maximum calibration error: the largest gap in an equal-width bin (Naeini et al., 2015)."""
    return largest_gap(equal_width_sums(confidence, correct, relative(weights), num_bins))


def adaptive_ece(confidence: Rows, correct: Rows, weights: Rows, num_bins: int = NUM_BINS) -> Array:
    """Expected calibration error over equal-mass bins (Nguyen and O'Connor, 2015)."""
    bins = equal_mass_bins(confidence, weights, num_bins)
    return mean_gap(residual_sums(bins, confidence, correct, relative(weights), num_bins))
