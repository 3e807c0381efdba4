"""How labels come about: the chance of a row's votes under each true class."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float

from transts_jax.calibrators.auto.gaps import is_class

# No vote is impossible, so that one surprise cannot outweigh the rest of the data.
_LEAST_CHANCE = 1e-7


class Votes(NamedTuple):
    """The labels of each row.

    Attributes:
        labels: Shape (N, votes): class indices, or -1 where a row has fewer votes.
        annotators: Who gave each label, or None if that is not told apart.
    """

    labels: Any
    annotators: Any = None


def split_transition(transition: ArrayLike) -> tuple[Float[Array, " k"], Float[Array, "k k"]]:
    """Each class's rate of wrong labels, and at [i, j] the share of class i's that are j."""
    transition = jnp.asarray(transition, jnp.float32)
    wrong = transition * (1 - jnp.eye(len(transition), dtype=jnp.float32))
    rates = wrong.sum(axis=1)
    return rates, wrong / jnp.maximum(rates, 1e-30)[:, None]


def row_chances(
    votes: Votes,
    is_vote: Bool[Array, "n votes m"],
    rates: Float[Array, "#n m"],
    targets: Float[Array, "n votes m"],
    annotator_odds: Array | None = None,
) -> tuple[Float[Array, "n m"], Float[Array, " n"]]:
    """P(all of a row's votes | each true class), as a factor and the logarithm of a row's factor.

    The two parts keep a product of many votes from underflowing.

    Args:
        votes: The labels.
        is_vote: Whether the class is the one voted for.
        rates: The chance of a wrong label, under each true class.
        targets: The chance of each vote if it is wrong, under each true class.
        annotator_odds: How many times the usual odds of a wrong label each annotator has.
    """
    rates = rates[:, None]
    if votes.annotators is not None and annotator_odds is not None:
        odds = annotator_odds[votes.annotators][:, :, None]
        rates = rates * odds / (1 - rates + rates * odds)
    chances = jnp.where(is_vote, 1 - rates, rates * targets)
    chances = jnp.where(votes.labels[:, :, None] < 0, 1, chances + _LEAST_CHANCE)
    if chances.shape[1] == 1:
        return chances[:, 0], jnp.zeros(len(chances), jnp.float32)
    logs = jnp.log(chances).sum(axis=1)
    largest = lax.stop_gradient(logs.max(axis=1))
    return jnp.exp(logs - largest[:, None]), largest


def true_class_probs(
    probs: Array, votes: Votes, transition: ArrayLike, annotator_odds: Array | None = None
) -> Float[Array, "n k"]:
    """The chance of each true class, given both the scores and the votes."""
    rates, targets = split_transition(transition)
    is_vote, targets = is_class(votes.labels, len(rates)), targets.T[jnp.maximum(votes.labels, 0)]
    chances, _ = row_chances(votes, is_vote, rates[None], targets, annotator_odds)
    joint = jnp.maximum(probs, 1e-20) * chances
    return joint / joint.sum(axis=1, keepdims=True)
