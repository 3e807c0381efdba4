"""Calibration errors that compare one score with its outcome in bins.

The debiased ones take off what sampling noise adds to them (Kumar, Liang and Ma, 2019).
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.special import erfc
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
    per_mass,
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


Bins = Float[Array, " bins"]


class BinNoise(NamedTuple):
    """What sets the sampling noise of each bin's accuracy.

    Attributes:
        variance: That of `correct` within the bin: A(1 − A) when it is 0 or 1.
        num_rows: Kish's effective sample size.
    """

    variance: Bins
    num_rows: Bins


def bin_noise(bins: Int[Array, " n"], correct: Rows, weights: Rows, num_bins: int) -> BinNoise:
    """Measures the sampling noise in the given bins."""
    correct = blank_masked(correct, weights).astype(jnp.float32)
    mass, squared_weights, first, second = sum_each_by_bin(
        bins, num_bins, weights, weights**2, weights * correct, weights * correct**2
    )
    variance = jnp.maximum(per_mass(second, mass) - per_mass(first, mass) ** 2, 0)
    return BinNoise(variance, per_mass(mass**2, squared_weights))


def debiased_mean_gap(sums: Sums, noise: BinNoise) -> Array:
    """Returns twice the error, less its mean when Gaussian noise is added to each accuracy."""
    gap = jnp.abs(per_mass(sums.total, sums.mass))
    spread = jnp.sqrt(2 * per_mass(noise.variance, noise.num_rows))
    ratio = per_mass(gap, spread)
    # The mean of a folded normal, less the gap itself.
    bias = spread * (jnp.exp(-jnp.square(ratio)) / jnp.pi**0.5 - ratio * erfc(ratio))
    return (sums.mass * (gap - bias)).sum() / sums.mass.sum()


def debiased_rms_gap(sums: Sums, noise: BinNoise) -> Array:
    """Returns the root of the mean squared gap less its bias, or 0 if that is negative."""
    squares = jnp.square(per_mass(sums.total, sums.mass))
    squares -= per_mass(noise.variance, noise.num_rows - 1)
    # A bin needs two rows to show a variance. The margin is for rounding in the count.
    squares = jnp.where(noise.num_rows > 2 - 1e-4, squares, 0)
    return jnp.sqrt(jnp.maximum((sums.mass * squares).sum() / sums.mass.sum(), 0))


def _sums_and_noise(
    confidence: Rows, correct: Rows, weights: Rows, num_bins: int
) -> tuple[Sums, BinNoise]:
    weights = relative(weights)
    bins = equal_mass_bins(confidence, weights, num_bins)
    sums = residual_sums(bins, confidence, correct, weights, num_bins)
    return sums, bin_noise(bins, correct, weights, num_bins)


def debiased_ece(confidence: Rows, correct: Rows, weights: Rows, num_bins: int = NUM_BINS) -> Array:
    """`adaptive_ece` less an estimate of its bias. Near calibration it can be negative."""
    return debiased_mean_gap(*_sums_and_noise(confidence, correct, weights, num_bins))


def debiased_rms_error(
    confidence: Rows, correct: Rows, weights: Rows, num_bins: int = NUM_BINS
) -> Array:
    """The root-mean-square gap over equal-mass bins, with the bias taken from its square."""
    return debiased_rms_gap(*_sums_and_noise(confidence, correct, weights, num_bins))
