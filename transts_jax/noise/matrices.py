"""Transition matrices of class-conditional noise, and labels drawn from them.

A rate may be traced.
"""

import functools

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int

_UNEVEN_WEIGHTS = (0.5, 1.5)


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


def symmetric(num_classes: int, rate: ArrayLike) -> Float[Array, "k k"]:
    """A label is wrong with probability `rate`, and then equally likely to be any other class."""
    rate = jnp.asarray(rate, jnp.float32)
    return jnp.where(jnp.eye(num_classes, dtype=bool), 1 - rate, rate / (num_classes - 1))


def symmetric_inclusive(num_classes: int, rate: ArrayLike) -> Float[Array, "k k"]:
    """A label is redrawn from all K classes with probability `rate`, so it may stay right."""
    return symmetric(num_classes, jnp.asarray(rate) * (num_classes - 1) / num_classes)


def uneven(key: Array, num_classes: int, rate: ArrayLike) -> Float[Array, "k k"]:
    """Every class has the full rate, spread over all other classes in random, unequal shares.

    This is our reading of "Asym" in the TransTS paper, which prints no matrix. Its Table 1 implies
    shares close to equal; weights uniform from 0.5 to 1.5 are our choice.
    """
    low, high = _UNEVEN_WEIGHTS
    weights = jax.random.uniform(key, (num_classes, num_classes), jnp.float32, low, high)
    return _spread(weights, rate)


def class_map(targets: ArrayLike, rate: ArrayLike) -> Float[Array, "k k"]:
    """Class i becomes `targets[i]` with probability `rate`; one mapped to itself stays clean."""
    targets, rate = jnp.asarray(targets), jnp.asarray(rate, jnp.float32)
    identity = jnp.eye(len(targets), dtype=jnp.float32)
    return (1 - rate) * identity + rate * identity[targets]


def pair_flip(num_classes: int, rate: ArrayLike) -> Float[Array, "k k"]:
    """Each class becomes the next, and the last the first, with probability `rate`."""
    return class_map(jnp.roll(jnp.arange(num_classes), -1), rate)


def superclass_cycle(superclasses: ArrayLike, rate: ArrayLike) -> Float[Array, "k k"]:
    """Each class becomes the next of its superclass, and the last the first."""
    related = _related(superclasses)
    classes = jnp.arange(len(related))
    between = (classes[None] - classes[:, None] - 1) % len(classes)
    return class_map(jnp.where(related, between, len(classes)).argmin(axis=1), rate)


def block_cycle(num_classes: int, rate: ArrayLike) -> Float[Array, "k k"]:
    """A cycle within each five consecutive classes, as in the code of Patrini et al. (2017).

    CIFAR-100's classes are in alphabetical order, so these blocks are not its superclasses.
    """
    if num_classes % 5:
        raise ValueError(f"block_cycle noise needs a multiple of 5 classes, not {num_classes}.")
    return superclass_cycle(jnp.arange(num_classes) // 5, rate)


def superclass_uniform(superclasses: ArrayLike, rate: ArrayLike) -> Float[Array, "k k"]:
    """A wrong label is equally likely to be any other class of the same superclass."""
    return _spread(_related(superclasses).astype(jnp.float32), rate)


def _related(superclasses: ArrayLike) -> Array:
    superclasses = jnp.asarray(superclasses)
    return superclasses[:, None] == superclasses[None]


def _spread(weights: Float[Array, "k k"], rate: ArrayLike) -> Float[Array, "k k"]:
    """Shares the rate by the weights off the diagonal. A class that has none stays clean."""
    rate, identity = jnp.asarray(rate, jnp.float32), jnp.eye(len(weights), dtype=jnp.float32)
    weights = weights * (1 - identity)
    weights = jnp.where(weights.any(axis=1, keepdims=True), weights, identity)
    return (1 - rate) * identity + rate * weights / weights.sum(axis=1, keepdims=True)
