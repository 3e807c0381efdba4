"""HOC (Zhu, Song and Liu, 2021): the matrix from how labels agree among nearest neighbours."""

import functools
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Float, Int
from numpy.typing import NDArray

from transts_jax.core.descent import lbfgs
from transts_jax.core.neighbours import nearest_by_cosine
from transts_jax.core.rows import row_weights
from transts_jax.transition.estimate import TransitionEstimate, from_row_sums

_ROWS_PER_DRAW = 15_000
_MOST_DRAWS = 50
# Enough draws for each row to be drawn about this often.
_VISITS_PER_ROW = 4


class Consensus(NamedTuple):
    """The distinct labels of (a row, its nearest neighbour, its second), with their shares."""

    triples: Int[Array, "m 3"]
    shares: Float[Array, " m"]


def hoc_estimate(
    logits: ArrayLike,
    labels: ArrayLike,
    *,
    embeddings: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    seed: int = 0,
) -> TransitionEstimate:
    """Assumes that a row and its two nearest neighbours share their true class.

    The logits give only the number of classes. This function is not traceable.
    """
    if embeddings is None:
        raise TypeError("The estimator 'hoc' needs embeddings=, with a row for each label.")
    num_rows, num_classes = np.shape(logits)
    shares = np.asarray(row_weights(weights, num_rows))
    kept = shares > 0
    if kept.sum() < 3:
        raise ValueError("The estimator 'hoc' needs at least 3 rows.")
    labels = np.asarray(labels)[kept]
    consensus = _tabulate(np.asarray(embeddings)[kept], labels, shares[kept], seed)
    transition, prior = match_consensus(consensus, num_classes)
    support = jnp.where(np.bincount(labels, minlength=num_classes) > 0, prior * len(labels), 0)
    support = jnp.round(support).astype(jnp.int32)
    return from_row_sums(jnp.where(support[:, None] > 0, transition, 0), support)


def _tabulate(embeddings: NDArray, labels: NDArray, weights: NDArray, seed: int) -> Consensus:
    num_rows, rng = len(labels), np.random.default_rng(seed)
    draws = np.arange(num_rows)[None]
    if num_rows > _ROWS_PER_DRAW:
        count = min(_MOST_DRAWS, math.ceil(_VISITS_PER_ROW * num_rows / _ROWS_PER_DRAW))
        draws = np.stack(
            [rng.choice(num_rows, _ROWS_PER_DRAW, replace=False) for _ in range(count)]
        )
    groups = np.vstack(
        [np.c_[rows, rows[nearest_by_cosine(embeddings[rows], 2)]] for rows in draws]
    )
    triples, which = np.unique(labels[groups], axis=0, return_inverse=True)
    shares = np.bincount(which.ravel(), weights[groups[:, 0]])
    return Consensus(jnp.asarray(triples), jnp.asarray(shares / shares.sum(), jnp.float32))


@functools.partial(jax.jit, static_argnames="num_classes")
def match_consensus(consensus: Consensus, num_classes: int) -> tuple[Array, Array]:
    """Returns the matrix and the class prior whose first three moments best match the consensus."""
    (first, second, third), shares = consensus.triples.T, consensus.shares
    pairs = jnp.zeros((num_classes,) * 2, jnp.float32).at[first, second].add(shares)
    product = functools.partial(jnp.matmul, precision=lax.Precision.HIGHEST)

    def loss(free: tuple[Array, Array]) -> Array:
        transition, prior = map(jax.nn.softmax, free)
        columns = transition.T
        expected_pairs = product(columns * prior[None], transition)
        # The squared distance between two K×K×K tables, expanded so that neither is built.
        seen = jnp.sum(prior[None] * columns[first] * columns[second] * columns[third], axis=1)
        expected = product(prior, product(product(transition, columns) ** 3, prior))
        squares = (
            jnp.sum(jnp.square((expected_pairs - pairs).sum(axis=1))),
            jnp.sum(jnp.square(expected_pairs - pairs)),
            jnp.sum(shares * (shares - 2 * seen)) + expected,
        )
        # The constant rounds off the kink that a norm has at 0.
        return jnp.sqrt(jnp.stack(squares) + 1e-6).sum()

    start = 5 * jnp.eye(num_classes, dtype=jnp.float32) - 1, jnp.zeros(num_classes, jnp.float32)
    transition, prior = lbfgs(loss, start, max_steps=500, tolerance=1e-6).params
    return jax.nn.softmax(transition), jax.nn.softmax(prior)
