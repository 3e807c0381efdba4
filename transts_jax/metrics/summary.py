"""All the metrics of a set of predictions at once."""

import functools
from collections import OrderedDict

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int

from transts_jax.core.binning import NUM_BINS
from transts_jax.core.rows import blank_masked, row_weights, weighted_mean
from transts_jax.metrics.binned import adaptive_ece, classwise_ece, ece


def top_label(probs: Float[Array, "n k"], labels: Int[Array, " n"]) -> tuple[Array, Array]:
    """Returns each row's confidence, and 1 or 0 for whether its top class is the label."""
    return probs.max(axis=1), (probs.argmax(axis=1) == labels).astype(jnp.float32)


@functools.partial(jax.jit, static_argnames="num_bins")
def summarise(
    probs: ArrayLike,
    labels: ArrayLike,
    *,
    weights: ArrayLike | None = None,
    num_bins: int = NUM_BINS,
) -> dict[str, Array]:
    """Returns the metrics by name: the pure counterpart of `transts_jax.evaluate`."""
    probs = blank_masked(jnp.asarray(probs, jnp.float32), weights)
    labels = blank_masked(labels, weights)
    weights = row_weights(weights, len(probs))
    confidence, correct = top_label(probs, labels)
    label_probs = jnp.take_along_axis(probs, labels[:, None], axis=1)[:, 0]
    squared_errors = jnp.square(probs - jax.nn.one_hot(labels, probs.shape[1], dtype=probs.dtype))
    values = {
        "accuracy": weighted_mean(correct, weights),
        "ece": ece(confidence, correct, weights, num_bins),
        "adaptive_ece": adaptive_ece(confidence, correct, weights, num_bins),
        "classwise_ece": classwise_ece(probs, labels, weights, num_bins),
        "nll": weighted_mean(
            -jnp.log(jnp.maximum(label_probs, jnp.finfo("float32").tiny)), weights
        ),
        "brier": weighted_mean(squared_errors.sum(axis=1), weights),
    }
    # jit would sort the keys of a plain dict.
    return OrderedDict(values)
