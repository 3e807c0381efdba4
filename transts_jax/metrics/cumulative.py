"""The Kolmogorov-Smirnov calibration error, which needs no bins."""

import jax.numpy as jnp
from jaxtyping import Array, Int

from transts_jax.metrics.sums import Rows, Sums, largest_gap, relative, weighted_residuals


def cumulative_sums(
    order: Int[Array, " n"], confidence: Rows, correct: Rows, weights: Rows
) -> Sums:
    """Sums the residuals up to each distinct confidence. `order` sorts the confidences."""
    running = jnp.cumsum(weighted_residuals(confidence, correct, weights)[order])
    # Partway through a run of equal confidences the sum depends on the order of the rows.
    ends_run = jnp.diff(confidence[order], append=jnp.inf) != 0
    return Sums(jnp.where(ends_run, running, 0), weights.sum())


def ks(confidence: Rows, correct: Rows, weights: Rows) -> Array:
    """The largest gap between cumulative confidence and accuracy (Gupta et al., 2021)."""
    order = jnp.argsort(confidence)
    return largest_gap(cumulative_sums(order, confidence, correct, relative(weights)))
