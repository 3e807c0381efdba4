"""Rows of data in the pure functions, and their weights.

There is one masking rule: a row of weight 0 counts as absent, whatever it holds.
"""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Float

from transts_jax.core.meshes import AxisName


def row_weights(weights: ArrayLike | None, num_rows: int) -> Float[Array, " n"]:
    """Returns float32 weights, all 1 if there are none."""
    return jnp.ones(num_rows, jnp.float32) if weights is None else jnp.asarray(weights, jnp.float32)


def blank_masked(values: ArrayLike, weights: ArrayLike | None) -> Array:
    """Zeroes the rows of weight 0, so that NaN padding reaches no sum and no gradient."""
    values = jnp.asarray(values)
    if weights is None:
        return values
    kept = jnp.expand_dims(jnp.asarray(weights) > 0, range(1, values.ndim))
    return jnp.where(kept, values, jnp.zeros((), values.dtype))


def weighted_mean(values: Array, weights: ArrayLike | None, axis_name: AxisName = None) -> Array:
    """Averages over the first axis, and over the devices of `axis_name`."""
    if weights is None:
        mean = values.mean(axis=0)
        return mean if axis_name is None else lax.pmean(mean, axis_name)

    def total(part: Array) -> Array:
        return part if axis_name is None else lax.psum(part, axis_name)

    shares = jnp.asarray(weights, jnp.float32) / total(jnp.sum(weights, dtype=jnp.float32))
    shares = jnp.expand_dims(shares, range(1, values.ndim))
    return total(jnp.sum(shares * blank_masked(values, weights), axis=0))


def effective_count(weights: ArrayLike | None, num_rows: int) -> Float[Array, ""]:
    """Kish's effective number of rows, which does not depend on the scale of the weights."""
    weights = row_weights(weights, num_rows)
    weights = weights / weights.max()
    return jnp.square(weights.sum()) / jnp.square(weights).sum()


def blank_rows(
    logits: ArrayLike, labels: ArrayLike, weights: ArrayLike | None
) -> tuple[Array, Array]:
    """Returns float32 logits and labels, with zeros in the rows of weight 0."""
    return blank_masked(jnp.asarray(logits, jnp.float32), weights), blank_masked(labels, weights)
