"""Histogram binning (Zadrozny and Elkan, 2001)."""

import functools

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array

from transts_jax.calibrators.binary import apply_curves, binary_problems
from transts_jax.calibrators.method import Fitted, Method, Params
from transts_jax.core.binning import NUM_BINS, bin_sums, equal_width_bins
from transts_jax.core.rows import row_weights


@functools.partial(jax.jit, static_argnames=("top_label", "num_bins"))
def fit_histogram(
    probs: Array,
    labels: Array,
    transition: Array | None = None,
    *,
    weights: Array | None = None,
    top_label: bool = False,
    num_bins: int = NUM_BINS,
) -> Fitted:
    """Maps a score to the mean target of its equal-width bin. An empty bin gets its midpoint."""
    shares = row_weights(weights, len(probs))
    midpoints = (jnp.arange(num_bins, dtype=jnp.float32) + 0.5) / num_bins

    def fit_curve(problem: tuple[Array, Array]) -> Array:
        scores, targets = problem
        bins = equal_width_bins(scores, num_bins)
        mass = bin_sums(bins, shares, num_bins)
        means = jnp.clip(bin_sums(bins, shares * targets, num_bins) / mass, 0, 1)
        return jnp.where(mass > 0, means, midpoints)

    problems = binary_problems(probs, labels, transition, weights, top_label)
    return Fitted(
        {"values": fit_curve(problems) if top_label else lax.map(fit_curve, problems)}, {}
    )


@jax.jit
def apply_histogram(params: Params, probs: Array) -> Array:
    """Looks each score up in its bin."""

    def curve(scores: Array, values: Array) -> Array:
        return values[equal_width_bins(scores, len(values))]

    return apply_curves(curve, probs, params["values"])


HISTOGRAM = Method(fit_histogram, apply_histogram, reads_probs=True)
