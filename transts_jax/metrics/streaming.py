"""Metrics batch by batch: sums that start from a zero, add, and are finished once."""

import functools
from collections import OrderedDict
from collections.abc import Mapping

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike

from transts_jax.core.binning import NUM_BINS
from transts_jax.core.meshes import AxisName, on_any_mesh
from transts_jax.metrics.summary import of_predictions, possible
from transts_jax.metrics.sums import MetricSums, Predictions, Rows, Sums
from transts_jax.metrics.table import METRICS, Tallies, choose_metrics, tally


@functools.partial(jax.jit, static_argnames=("names", "num_bins"))
def sum_predictions(
    predictions: Predictions, weights: Rows, names: tuple[str, ...], num_bins: int
) -> MetricSums:
    """Returns the sums of the named metrics."""
    return MetricSums(tally(Tallies(predictions, weights, num_bins), weights, names))


@functools.partial(jax.jit, static_argnames=("num_bins", "metrics", "axis_name"))
def batch_sums(
    probs: ArrayLike,
    labels: ArrayLike,
    transition: ArrayLike | None = None,
    *,
    weights: ArrayLike | None = None,
    num_bins: int = NUM_BINS,
    metrics: tuple[str, ...] | None = None,
    axis_name: AxisName = None,
) -> MetricSums:
    """Returns a pytree that adds over batches with `+`, for `summarise_sums` to finish.

    The arguments are those of `summarise`, but no metric may sort the rows. With `axis_name`, the
    devices exchange only their sums.

    Example:
        >>> probs = jnp.array([[0.9, 0.1]])
        >>> total = zero_sums(2) + batch_sums(probs, jnp.array([0]))
        >>> total += batch_sums(probs, jnp.array([1]))
        >>> round(float(summarise_sums(total)["ece"]), 4)
        0.4
    """

    def add_up(predictions: Predictions, weights: Rows) -> MetricSums:
        names = choose_metrics(metrics, jnp.shape(probs)[-1], batched=True)
        return sum_predictions(predictions, weights, names, num_bins)

    sums = of_predictions(add_up, probs, labels, transition, weights)
    return sums if axis_name is None else lax.psum(sums, axis_name)


def zero_sums(
    num_classes: int, *, num_bins: int = NUM_BINS, metrics: tuple[str, ...] | None = None
) -> MetricSums:
    """Returns the sums of no rows: the first carry of a `scan` that adds `batch_sums`."""
    row = jax.ShapeDtypeStruct((1, num_classes), jnp.float32), jax.ShapeDtypeStruct((1,), jnp.int32)
    shapes = batch_sums.eval_shape(*row, num_bins=num_bins, metrics=metrics)
    return jax.tree.map(lambda x: jnp.zeros(x.shape, x.dtype), shapes)


@jax.jit
@on_any_mesh
def summarise_sums(sums: Mapping[str, Sums]) -> dict[str, Array]:
    """Returns the metrics by name, given the total of some `batch_sums`."""
    return possible(OrderedDict((name, METRICS[name].finish(each)) for name, each in sums.items()))
