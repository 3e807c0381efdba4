"""Bins on [0, 1]. They are closed on the right, and 0 belongs to the first."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int
from numpy.typing import NDArray

NUM_BINS = 15


def equal_width_bins(scores: Float[Array, "..."], num_bins: int) -> Int[Array, "..."]:
    """Returns the bin of each score."""
    return jnp.clip(jnp.ceil(scores * num_bins).astype(jnp.int32) - 1, 0, num_bins - 1)


def equal_width_bins_on_host(scores: NDArray[np.float32], num_bins: int) -> NDArray[np.intp]:
    """The same bins, without a trip to the device."""
    return np.clip(np.ceil(scores * np.float32(num_bins)).astype(np.intp) - 1, 0, num_bins - 1)


def equal_mass_edges(
    scores: Float[Array, " n"],
    weights: Float[Array, " n"],
    num_bins: int,
    *,
    order: Int[Array, " n"] | None = None,
) -> Float[Array, " edges"]:
    """Returns the inner edges: the first score beyond each `1 / num_bins` of the total weight.

    A caller that has already sorted the scores can pass their `order`.
    """
    order = jnp.argsort(scores) if order is None else order
    mass = jnp.cumsum(weights[order] / weights.max())
    cuts = jnp.arange(1, num_bins, dtype=jnp.float32) * mass[-1]
    return scores[order][
        jnp.searchsorted(mass * num_bins, cuts, side="right", method="compare_all")
    ]


def bins_between(scores: Float[Array, "..."], edges: Float[Array, " edges"]) -> Int[Array, "..."]:
    """Returns the bin of each score, given the inner edges. Equal scores share a bin."""
    return jnp.searchsorted(edges, scores, side="left")


def bin_sums(
    bins: Int[Array, " n"], values: Float[Array, " n"], num_bins: int
) -> Float[Array, " bins"]:
    """Sums values by bin.

    A masked sum is repeatable on every device and adds in a tree. A scatter does neither, and
    loses digits over a million float32 rows.
    """
    return jnp.where(jnp.arange(num_bins)[:, None] == bins[None], values[None], 0).sum(axis=1)
