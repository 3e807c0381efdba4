"""Transition matrices of class-conditional noise. The rate may be traced."""

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float


def symmetric(num_classes: int, rate: ArrayLike) -> Float[Array, "k k"]:
    """A label is wrong with probability `rate`, and then equally likely to be any other class."""
    rate = jnp.asarray(rate, jnp.float32)
    return jnp.where(jnp.eye(num_classes, dtype=bool), 1 - rate, rate / (num_classes - 1))


def class_map(targets: ArrayLike, rate: ArrayLike) -> Float[Array, "k k"]:
    """Class i becomes `targets[i]` with probability `rate`; one mapped to itself stays clean."""
    targets, rate = jnp.asarray(targets), jnp.asarray(rate, jnp.float32)
    identity = jnp.eye(len(targets), dtype=jnp.float32)
    return (1 - rate) * identity + rate * identity[targets]


def pair_flip(num_classes: int, rate: ArrayLike) -> Float[Array, "k k"]:
    """Each class becomes the next, and the last the first, with probability `rate`."""
    return class_map(jnp.roll(jnp.arange(num_classes), -1), rate)
