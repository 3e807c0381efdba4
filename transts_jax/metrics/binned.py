"""Calibration errors that compare confidence with accuracy in bins."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from transts_jax.core.binning import (
    NUM_BINS,
    bin_sums,
    bins_between,
    equal_mass_edges,
    equal_width_bins,
)

Rows = Float[Array, " n"]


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
        confidence=bin_sums(bins, weights * confidence, num_bins) / mass,
        accuracy=bin_sums(bins, weights * correct, num_bins) / mass,
    )


def _mean_gap(bins: Int[Array, " n"], errors: Rows, weights: Rows, num_bins: int) -> Array:
    return jnp.abs(bin_sums(bins, weights * errors, num_bins)).sum() / weights.sum()


def ece(confidence: Rows, correct: Rows, weights: Rows, num_bins: int = NUM_BINS) -> Array:
    """Expected calibration error over equal-width bins (Naeini et al., 2015)."""
    bins = equal_width_bins(confidence, num_bins)
    return _mean_gap(bins, confidence - correct, weights, num_bins)


def adaptive_ece(confidence: Rows, correct: Rows, weights: Rows, num_bins: int = NUM_BINS) -> Array:
    """Expected calibration error over equal-mass bins (Nguyen and O'Connor, 2015)."""
    bins = bins_between(confidence, equal_mass_edges(confidence, weights, num_bins))
    return _mean_gap(bins, confidence - correct, weights, num_bins)


def classwise_ece(
    probs: Float[Array, "n k"], labels: Int[Array, " n"], weights: Rows, num_bins: int = NUM_BINS
) -> Array:
    """The mean over classes of the ECE of that class's probability (Kull et al., 2019)."""

    def of_class(index: Array) -> Array:
        return ece(probs[:, index], (labels == index).astype(jnp.float32), weights, num_bins)

    return lax.map(of_class, jnp.arange(probs.shape[1])).mean()
