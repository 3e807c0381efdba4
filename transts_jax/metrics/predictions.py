"""Predictions and their outcomes, in the form that the metrics read."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int

from transts_jax.core.rows import blank_masked
from transts_jax.metrics.sums import Rows


class Predictions(NamedTuple):
    """Finite values for each row. Top-label metrics need only the first two.

    If the labels are noisy, row j of `unmixing` stands for the one-hot class of a row labelled j.
    """

    confidence: Rows
    correct: Rows
    probs: Float[Array, "n k"] | None = None
    labels: Int[Array, " n"] | None = None
    unmixing: Float[Array, "k k"] | None = None


def label_targets(labels: Int[Array, " n"], num_classes: int, unmixing: Array | None) -> Array:
    """Returns each row's one-hot class, or its estimate if the labels are noisy."""
    if unmixing is None:
        return (labels[:, None] == jnp.arange(num_classes)[None]).astype(jnp.float32)
    return jnp.asarray(unmixing)[labels]


def top_label(probs: Float[Array, "n k"], labels: Int[Array, " n"]) -> tuple[Array, Array]:
    """Returns each row's confidence, and 1 or 0 for whether its top class is the label."""
    return probs.max(axis=1), (probs.argmax(axis=1) == labels).astype(jnp.float32)


def predictions_of(probs: ArrayLike, labels: ArrayLike, weights: ArrayLike | None) -> Predictions:
    """Returns float32 predictions in which the rows of weight 0 are blank."""
    probs = blank_masked(jnp.asarray(probs, jnp.float32), weights)
    labels = blank_masked(labels, weights)
    if probs.ndim != 2 or labels.shape != probs.shape[:1]:
        raise ValueError(
            f"probs and labels must have shapes (N, K) and (N,), not {probs.shape} and "
            f"{labels.shape}."
        )
    return Predictions(*top_label(probs, labels), probs, labels)
