"""HOC (Zhu, Song and Liu, 2021): the matrix from how labels agree among nearest neighbours."""

import functools
import math
from collections.abc import Callable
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
from transts_jax.options import Seed
from transts_jax.transition.estimate import TransitionEstimate, from_row_sums

_ROWS_PER_DRAW = 15_000
_MOST_DRAWS = 50
# Enough draws for each row to be drawn about this often.
_VISITS_PER_ROW = 4
_MOST_CLASSES_TABULATED = 32

_product = functools.partial(jnp.matmul, precision=lax.Precision.HIGHEST)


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
    seed: Seed = 0,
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


def _third_order_error(consensus: Consensus, num_classes: int) -> Callable[[Array, Array], Array]:
    """Returns the squared distance from the shares of triples that a matrix and prior imply."""
    (first, second, third), shares = consensus.triples.T, consensus.shares

    def direct(transition: Array, prior: Array) -> Array:
        factors = prior, transition, transition, transition
        table = jnp.einsum("i,ia,ib,id->abd", *factors, precision=lax.Precision.HIGHEST)
        return jnp.sum(jnp.square(table.at[first, second, third].add(-shares)))

    # This builds no K×K×K table, but loses digits once the distance is near 0.
    def expanded(transition: Array, prior: Array) -> Array:
        columns = transition.T
        seen = jnp.sum(prior[None] * columns[first] * columns[second] * columns[third], axis=1)
        implied = _product(prior, _product(_product(transition, columns) ** 3, prior))
        return jnp.sum(shares * (shares - 2 * seen)) + implied

    return direct if num_classes <= _MOST_CLASSES_TABULATED else expanded


@functools.partial(jax.jit, static_argnames="num_classes")
def match_consensus(consensus: Consensus, num_classes: int) -> tuple[Array, Array]:
    """Returns the matrix and the class prior whose first three moments best match the consensus."""
    first, second, _ = consensus.triples.T
    pairs = jnp.zeros((num_classes,) * 2, jnp.float32).at[first, second].add(consensus.shares)
    third_order_error = _third_order_error(consensus, num_classes)

    def loss(free: tuple[Array, Array]) -> Array:
        transition, prior = map(jax.nn.softmax, free)
        errors = _product(transition.T * prior[None], transition) - pairs
        squares = (
            jnp.sum(jnp.square(errors.sum(axis=1))),
            jnp.sum(jnp.square(errors)),
            third_order_error(transition, prior),
        )
        # The constant rounds off the kink that a norm has at 0.
        return jnp.sqrt(jnp.stack(squares) + 1e-6).sum()

    start = 5 * jnp.eye(num_classes, dtype=jnp.float32) - 1, jnp.zeros(num_classes, jnp.float32)
    transition, prior = lbfgs(loss, start, max_steps=3000, tolerance=1e-6).params
    return jax.nn.softmax(transition), jax.nn.softmax(prior)
