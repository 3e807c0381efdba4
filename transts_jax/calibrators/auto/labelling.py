"""How labels come about: the chance of a row's votes under each true class."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Float

from transts_jax.calibrators.auto.confidence import is_class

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


class Noise(NamedTuple):
    """Label noise.

    Attributes:
        rates: How often each true class gets a wrong label.
        targets: At [i, j], the share of class i's wrong labels that are j. The diagonal is 0.
        instance_noise: The share of wrong labels that go instead to a class that the row's own
            scores favour.
        annotator_odds: How many times the usual odds of a wrong label each annotator has.
    """

    rates: Float[Array, " k"]
    targets: Float[Array, "k k"]
    instance_noise: ArrayLike = 0.0
    annotator_odds: Float[Array, " annotators"] | None = None


def noise_of(transition: ArrayLike, annotator_odds: ArrayLike | None = None) -> Noise:
    """The noise that a transition matrix describes."""
    transition = jnp.asarray(transition, jnp.float32)
    wrong = transition * (1 - jnp.eye(len(transition), dtype=jnp.float32))
    rates = wrong.sum(axis=1)
    odds = None if annotator_odds is None else jnp.asarray(annotator_odds)
    return Noise(rates, wrong / jnp.maximum(rates, 1e-30)[:, None], 0.0, odds)


def with_odds(rates: Array, odds: Array) -> Array:
    """Multiplies the odds of the rates."""
    return rates * odds / (1 - rates + rates * odds)


def rates_with_mean(mean: Array, offsets: Array, shares: Array) -> Float[Array, " k"]:
    """Returns rates whose log-odds differ by `offsets`, and whose mean by `shares` is `mean`."""
    wanted = jax.scipy.special.logit(mean)
    level = wanted - jnp.sum(shares * offsets)
    for _ in range(3):
        rates = jax.nn.sigmoid(level + offsets)
        found = jnp.clip(jnp.sum(shares * rates), 1e-12, 1 - 1e-6)
        slope = jnp.sum(shares * rates * (1 - rates)) / (found * (1 - found))
        level -= (jax.scipy.special.logit(found) - wanted) / jnp.maximum(slope, 0.2)
    return jax.nn.sigmoid(level + offsets)


def instance_chances(probs: Float[Array, "n k"], votes: Votes) -> Float[Array, "n votes k"]:
    """The chance of each vote if it were drawn from `probs` without the true class."""
    of_vote = jnp.take_along_axis(probs, jnp.maximum(votes.labels, 0), axis=1)
    others = jnp.maximum(1 - probs, 1e-6)
    return jnp.minimum(of_vote[:, :, None] / others[:, None, :], 1)


def vote_chances(noise: Noise, votes: Votes, by_instance: Array | None = None) -> Array:
    """P(each vote | each true class), with shape (N, votes, K). A missing vote has 1."""
    rates = noise.rates[None, None]
    if votes.annotators is not None and noise.annotator_odds is not None:
        rates = with_odds(rates, noise.annotator_odds[votes.annotators][:, :, None])
    target = noise.targets.T[jnp.maximum(votes.labels, 0)]
    if by_instance is not None:
        target = (1 - noise.instance_noise) * target + noise.instance_noise * by_instance
    chances = jnp.where(is_class(votes.labels, len(noise.rates)), 1 - rates, rates * target)
    return jnp.where(votes.labels[:, :, None] < 0, 1, chances + _LEAST_CHANCE)


def row_chances(
    noise: Noise, votes: Votes, by_instance: Array | None = None
) -> tuple[Array, Array]:
    """P(all of a row's votes | each true class), as a factor of shape (N, K) and a row's log.

    The two parts keep a product of many votes from underflowing.
    """
    chances = vote_chances(noise, votes, by_instance)
    if chances.shape[1] == 1:
        return chances[:, 0], jnp.zeros(len(chances), jnp.float32)
    logs = jnp.log(chances).sum(axis=1)
    largest = lax.stop_gradient(logs.max(axis=1))
    return jnp.exp(logs - largest[:, None]), largest


def true_class_probs(probs: Array, chances: Array) -> Float[Array, "n k"]:
    """The chance of each true class, given both the scores and the votes."""
    joint = jnp.maximum(probs, 1e-20) * chances
    return joint / joint.sum(axis=1, keepdims=True)
