"""Binned errors less what sampling noise adds to them (Kumar, Liang and Ma, 2019)."""

from typing import NamedTuple

import jax.numpy as jnp
from jax.scipy.special import erfc
from jaxtyping import Array, Float, Int

from transts_jax.core.binning import NUM_BINS
from transts_jax.core.rows import blank_masked
from transts_jax.metrics.binned import equal_mass_bins, residual_sums, sum_each_by_bin
from transts_jax.metrics.sums import Rows, Sums, per_mass, relative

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
