"""Nearest neighbours, found in chunks so that no N×N table of distances is built."""

import functools

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Int

_DISTANCES_PER_CHUNK = 2**22


@functools.partial(jax.jit, static_argnames="count")
def nearest_by_cosine(embeddings: ArrayLike, count: int) -> Int[Array, "n count"]:
    """Returns the nearest other rows of each row, nearest first."""
    vectors = jnp.asarray(embeddings, jnp.float32)
    vectors /= jnp.maximum(jnp.linalg.norm(vectors, axis=1, keepdims=True), 1e-30)
    rows = jnp.arange(len(vectors))

    def nearest(row: Array) -> Array:
        similarity = jnp.matmul(vectors[row], vectors.T, precision=lax.Precision.HIGHEST)
        return lax.top_k(jnp.where(rows == row, -2, similarity), count)[1]

    return lax.map(nearest, rows, batch_size=max(1, _DISTANCES_PER_CHUNK // len(vectors)))
