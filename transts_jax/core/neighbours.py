"""Nearest neighbours, found in chunks so that no N×N table of distances is built."""

import functools

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Float, Int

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


@functools.partial(jax.jit, static_argnames="count")
def nearest_among(
    queries: ArrayLike, references: ArrayLike, count: int
) -> tuple[Int[Array, "n count"], Float[Array, "n count"]]:
    """Returns the references nearest to each query by Euclidean distance, and their distances."""
    queries, references = (jnp.asarray(x, jnp.float32) for x in (queries, references))
    # Centring keeps the digits that the expanded square would cancel.
    centre = references.mean(axis=0, keepdims=True)
    centred = references - centre
    half_squares = jnp.square(centred).sum(axis=1) / 2

    def nearest(query: Array) -> tuple[Array, Array]:
        products = jnp.matmul(query - centre[0], centred.T, precision=lax.Precision.HIGHEST)
        found = lax.top_k(products - half_squares, count)[1]
        # Measured anew, so that an exact copy lies at exactly 0.
        return found, jnp.linalg.norm(references[found] - query[None], axis=1)

    widest = max(len(references), count * references.shape[1])
    return lax.map(nearest, queries, batch_size=max(1, _DISTANCES_PER_CHUNK // widest))
