"""What every metric is made of: sums over rows, and a step that turns them into a number."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float

from transts_jax.core.rows import blank_masked

Rows = Float[Array, " n"]


class Sums(NamedTuple):
    """A weighted sum over rows, and the weight that went into it.

    Both fields are linear in the weights, so the sums of batches or devices add, and a metric
    depends only on their ratio.

    Attributes:
        total: One number, or one for each bin, class or grid point.
        mass: One number, or one for each entry of `total`.
    """

    total: Array
    mass: Array


def relative(weights: Rows) -> Rows:
    """Scales the largest weight to 1, so that neither sums nor squares leave float32's range."""
    weights = jnp.asarray(weights, jnp.float32)
    return weights / weights.max()


def weighted_residuals(confidence: Rows, correct: Rows, weights: Rows) -> Rows:
    """Returns each row's weighted excess of confidence over correctness."""
    return weights * blank_masked(confidence - correct, weights)


def row_sums(values: Rows, weights: Rows) -> Sums:
    """Returns the sums behind a weighted mean."""
    return Sums((weights * values).sum(), weights.sum())


def mean(sums: Sums) -> Array:
    """Returns the weighted mean."""
    return sums.total / sums.mass


def mean_gap(sums: Sums) -> Array:
    """Returns the absolute mean residual of each bin, averaged by the bins' weights."""
    return jnp.abs(sums.total).sum() / sums.mass.sum()


def per_mass(values: Array, mass: Array) -> Array:
    """Divides each bin's value by its weight. An empty bin gives 0."""
    return values / jnp.where(mass > 0, mass, 1)


def largest_gap(sums: Sums) -> Array:
    """Returns the largest absolute mean residual."""
    return per_mass(jnp.abs(sums.total), sums.mass).max()


def rms_gap(sums: Sums) -> Array:
    """Returns the root of the squared mean residuals, averaged by the bins' weights."""
    return jnp.sqrt((sums.total * per_mass(sums.total, sums.mass)).sum() / sums.mass.sum())
