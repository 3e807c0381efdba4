"""Unbiased stand-ins for clean labels, for losses and errors that are linear in the label."""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Float

from transts_jax.core.rows import weighted_mean

# Directions that the noise shrinks more than this hold nothing but rounding error.
_SINGULAR_BELOW = 1e-4
# Correcting for the noise multiplies the sampling error by about the largest entry of the inverse.
LARGEST_MULTIPLIER = 300


def unmixing(transition: ArrayLike | None, num_classes: int) -> Float[Array, "k k"]:
    """Returns the inverse of the matrix, or its pseudo-inverse if it is singular.

    Row j is the target for a row labelled j. Its mean over the noise is the one-hot true class,
    though single entries fall outside [0, 1].

    Example:
        >>> transition = jnp.array([[0.75, 0.25], [0.5, 0.5]])
        >>> print(jnp.round(unmixing(transition, 2)))
        [[ 2. -1.]
         [-2.  3.]]
    """
    if transition is None:
        return jnp.eye(num_classes, dtype=jnp.float32)
    left, values, right = jnp.linalg.svd(jnp.asarray(transition, jnp.float32))
    inverse_values = jnp.where(values > _SINGULAR_BELOW, 1 / values, 0)
    return jnp.matmul(right.T * inverse_values[None], left.T, precision=lax.Precision.HIGHEST)


def exact_unmixing(transition: ArrayLike, num_classes: int) -> Float[Array, "k k"]:
    """The inverse, for a figure that is reported. It is NaN if the labels cannot show the class."""
    matrix = jnp.asarray(transition, jnp.float32)
    if matrix.shape != (num_classes, num_classes):
        raise ValueError(
            f"transition has shape {matrix.shape}, but there are {num_classes} classes."
        )
    inverse = jnp.linalg.inv(matrix)
    return jnp.where(jnp.abs(inverse).max() <= LARGEST_MULTIPLIER, inverse, jnp.nan)


def clean_targets(labels: Array, transition: ArrayLike | None, num_classes: int) -> Array:
    """Returns each row's estimate of its one-hot true class, with shape (N, K)."""
    return unmixing(transition, num_classes)[labels]


def clean_correctness(scores: Array, labels: Array, transition: ArrayLike | None) -> Array:
    """Returns each row's estimate of whether its top class is the true one."""
    return unmixing(transition, scores.shape[1])[labels, scores.argmax(axis=1)]


def mean_brier(probs: Array, targets: Array, weights: Array | None) -> Float[Array, ""]:
    """The Brier score, written to be linear in the targets, so that it stays unbiased."""
    return 1 + weighted_mean(jnp.sum(probs * (probs - 2 * targets), axis=1), weights)
