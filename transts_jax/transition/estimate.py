"""What every estimator of the transition matrix returns."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float, Shaped


class TransitionEstimate(NamedTuple):
    """An estimated matrix.

    Attributes:
        transition: P(observed j | true i) at [i, j].
        support: How many rows of data stand behind each row of the matrix. A class with none
            has an identity row.
    """

    transition: Float[Array, "k k"]
    support: Shaped[Array, " k"]


def from_row_sums(sums: Float[Array, "k k"], support: Shaped[Array, " k"]) -> TransitionEstimate:
    """Normalises each row, and assumes clean labels for a class with no evidence."""
    totals = sums.sum(axis=1, keepdims=True)
    rows = sums / jnp.where(totals > 0, totals, 1)
    identity = jnp.eye(len(sums), dtype=sums.dtype)
    return TransitionEstimate(jnp.where(totals > 0, rows, identity), support)
