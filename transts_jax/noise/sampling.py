"""Drawing noisy labels, and counting what was drawn."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int


class NoisyLabels(NamedTuple):
    """Corrupted labels.

    Attributes:
        labels: The observed class of each row.
        transition: The realised matrix: the share of true class i that was labelled j.
        rate: The realised share of wrong labels.
    """

    labels: Int[Array, " n"]
    transition: Float[Array, "k k"]
    rate: Float[Array, ""]


@jax.jit
def draw_labels(key: Array, labels: ArrayLike, transition: ArrayLike) -> Int[Array, " n"]:
    """Draws each row's observed label from its true class's row of the matrix."""
    return jax.random.categorical(key, jnp.log(transition)[labels])


@functools.partial(jax.jit, static_argnames="num_classes")
def realised_transition(
    labels: ArrayLike, noisy_labels: ArrayLike, num_classes: int
) -> Float[Array, "k k"]:
    """Returns the share of each true class given each label. An absent class has no noise."""
    counts = jnp.zeros((num_classes, num_classes), jnp.int32).at[labels, noisy_labels].add(1)
    counts += jnp.diag(counts.sum(axis=1) == 0).astype(jnp.int32)
    return counts / counts.sum(axis=1, keepdims=True)
