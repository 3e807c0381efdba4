"""All the metrics of a set of predictions at once, or from the sums of its batches."""

import functools
from collections import OrderedDict
from collections.abc import Mapping

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike

from transts_jax.core.binning import NUM_BINS
from transts_jax.core.rows import row_weights
from transts_jax.metrics.bootstrap import intervals
from transts_jax.metrics.predictions import Predictions, predictions_of
from transts_jax.metrics.sums import Rows, Sums, relative
from transts_jax.metrics.table import METRICS, choose_metrics, tally
from transts_jax.metrics.tallies import Tallies

# Results are OrderedDicts throughout, because jit would sort the keys of a plain dict.


@functools.partial(jax.jit, static_argnames=("names", "num_bins", "num_resamples"))
def summarise_predictions(
    predictions: Predictions,
    weights: Rows | None,
    names: tuple[str, ...],
    num_bins: int,
    num_resamples: int | None = None,
    level: ArrayLike | None = None,
    key: Array | None = None,
) -> dict[str, Array]:
    """Returns the named metrics, then their intervals if the last three arguments are given."""
    weights = relative(row_weights(weights, len(predictions.confidence)))
    tallies = Tallies(predictions, weights, num_bins)
    sums = tally(tallies, weights, names)
    values = OrderedDict()
    for name in names:
        finish, debias = METRICS[name].finish, METRICS[name].debias
        values[name] = (
            debias(sums[name], tallies.equal_mass_noise) if debias else finish(sums[name])
        )
    if num_resamples is None or level is None or key is None:
        return values
    ends = intervals(
        key, tallies, weights, sums, num_bins=num_bins, num_resamples=num_resamples, level=level
    )
    for name, (low, high) in ends.items():
        values[f"{name}_low"] = jnp.minimum(low, values[name])
        values[f"{name}_high"] = jnp.maximum(high, values[name])
    return values


@functools.partial(jax.jit, static_argnames=("num_bins", "metrics"))
def summarise(
    probs: ArrayLike,
    labels: ArrayLike,
    *,
    weights: ArrayLike | None = None,
    num_bins: int = NUM_BINS,
    metrics: tuple[str, ...] | None = None,
) -> dict[str, Array]:
    """Returns the metrics by name: the pure counterpart of `transts_jax.evaluate`."""
    predictions = predictions_of(probs, labels, weights)
    names = choose_metrics(metrics, jnp.shape(probs)[1])
    return summarise_predictions(predictions, weights, names, num_bins)


@functools.partial(jax.jit, static_argnames=("names", "num_bins"))
def sum_predictions(
    predictions: Predictions, weights: Rows, names: tuple[str, ...], num_bins: int
) -> dict[str, Sums]:
    """Returns the sums of the named metrics."""
    return OrderedDict(tally(Tallies(predictions, weights, num_bins), weights, names))


@functools.partial(jax.jit, static_argnames=("num_bins", "metrics"))
def batch_sums(
    probs: ArrayLike,
    labels: ArrayLike,
    *,
    weights: ArrayLike | None = None,
    num_bins: int = NUM_BINS,
    metrics: tuple[str, ...] | None = None,
) -> dict[str, Sums]:
    """Returns a pytree that adds over batches and devices, for `summarise_sums` to finish."""
    predictions = predictions_of(probs, labels, weights)
    num_rows, num_classes = jnp.shape(probs)
    names = choose_metrics(metrics, num_classes, batched=True)
    return sum_predictions(predictions, row_weights(weights, num_rows), names, num_bins)


@jax.jit
def summarise_sums(sums: Mapping[str, Sums]) -> dict[str, Array]:
    """Returns the metrics by name, given the total of some `batch_sums`."""
    return OrderedDict((name, METRICS[name].finish(each)) for name, each in sums.items())
