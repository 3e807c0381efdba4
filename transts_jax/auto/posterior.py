"""The posterior of the confidence map and the noise."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Float

from transts_jax.auto import confidence, labelling
from transts_jax.auto.assumptions import breach
from transts_jax.auto.confidence import is_class, of_class
from transts_jax.auto.labelling import Noise
from transts_jax.auto.problem import START, Problem, Unknowns
from transts_jax.core.rows import weighted_mean

# Noisy rows share the errors of the noise model, so they tell less than their number suggests.
_VERIFIED_WEIGHT = 5.0
# This many verified rows halve the hold of the assumptions.
_VERIFIED_TO_HALVE = 10.0


class Given(NamedTuple):
    """What a descent holds fixed. These are data, so that one compiled program serves them all.

    Attributes:
        transition: The noise, or zeros if it is unknown.
        noise_rate: The share of wrong labels, or -1 if it is unknown.
        assume: 1 to hold the fit to the assumptions, or 0.
        lure: 1 to let wrong labels follow the scores, or 0.
    """

    transition: Any
    noise_rate: Any
    assume: Any
    lure: Any


class Reading(NamedTuple):
    """One explanation of the data."""

    unknowns: Unknowns
    probs: Float[Array, "n k"]
    noise: Noise
    noise_rate: Float[Array, ""]
    accuracy: Float[Array, ""]


def _unknowns(position: Array, problem: Problem) -> Unknowns:
    steps, unravel = ravel_pytree(problem.steps)
    found = unravel(position * steps)
    moved = jnp.sum(problem.whitening * found.coefficients[None], axis=1)
    return found._replace(coefficients=jnp.array(START, jnp.float32) + moved)


def read(position: Array, problem: Problem, given: Given) -> Reading:
    """What a position of the descent says of the data."""
    found, num_classes = _unknowns(position, problem), len(problem.closeness)
    probs = confidence.class_probs(found.coefficients, problem.typical, problem.rows)
    accuracy = weighted_mean(of_class(probs, problem.rows.top), problem.weights)
    shares = jnp.matmul(problem.weights / problem.weights.sum(), probs, precision="highest")

    rate = jnp.where(given.noise_rate < 0, jax.nn.sigmoid(found.noise_rate), given.noise_rate)
    rates = labelling.rates_with_mean(jnp.clip(rate, 1e-6, 0.999), found.class_rates, shares)
    targets = found.targets + found.learnt * problem.closeness
    targets = jax.nn.softmax(jnp.where(jnp.eye(num_classes, dtype=bool), -jnp.inf, targets))
    known, is_known = labelling.noise_of(given.transition), jnp.any(given.transition)
    noise = Noise(
        rates=jnp.where(is_known, known.rates, rates),
        targets=jnp.where(is_known, known.targets, targets),
        lure=given.lure * jax.nn.sigmoid(found.lure),
        annotator_odds=jnp.exp(found.annotators) if len(found.annotators) else None,
    )
    return Reading(found, probs, noise, jnp.sum(shares * noise.rates), accuracy)


def _student(values: Array, scale: float, freedom: float) -> Array:
    """A heavy-tailed prior's cost: most values are near 0, and a few may be large."""
    return (freedom + 1) / 2 * jnp.log1p(jnp.square(values / scale) / freedom).sum()


def _normal(values: Array, scale: float) -> Array:
    return jnp.square(values / scale).sum() / 2


def _prior_cost(found: Unknowns) -> Array:
    return (
        _normal(found.coefficients, 3.0)
        + _normal(found.noise_rate, 4.0)
        + _student(found.class_rates, 0.5, 4)
        + _student(found.targets, 0.4, 1)
        + _normal(found.learnt, 3.0)
        + _normal(found.lure, 4.0)
        + _student(found.annotators, 0.7, 4)
    )


def _costs(position: Array, problem: Problem, given: Given) -> tuple[Array, tuple[Array, Array]]:
    reading, weights = read(position, problem, given), problem.weights
    chances, log_factor = labelling.row_chances(reading.noise, problem.votes, problem.lured)
    joint = reading.probs * chances + 1e-20
    of_votes = jnp.log(joint.sum(axis=1))

    # Given the scores and the votes, so it does not matter if those chose the rows to verify.
    is_verified = problem.verified >= 0
    of_truth = jnp.log(of_class(joint, jnp.maximum(problem.verified, 0))) - of_votes
    num_verified = jnp.sum(weights * is_verified)
    boost = jnp.minimum(_VERIFIED_WEIGHT, weights.sum() / (num_verified + 1e-9))
    by_row = -weights * (of_votes + log_factor + boost * jnp.where(is_verified, of_truth, 0))

    hold = given.assume * weights.sum() / (1 + num_verified / _VERIFIED_TO_HALVE)
    shared = hold * breach(problem.limits, reading.probs, reading.accuracy, weights)
    shared += _prior_cost(reading.unknowns)
    return shared + by_row.sum(), (shared, by_row)


@jax.jit
def costs_and_slope(
    position: Array, problem: Problem, given: Given
) -> tuple[tuple[Array, Array], Array]:
    """The negative log-posterior in nats, as a shared term and one for each row, and its gradient.

    The terms come apart so that the caller can add them in float64.
    """
    slope, terms = jax.grad(_costs, has_aux=True)(position, problem, given)
    return terms, slope


def _mean_transition(reading: Reading, problem: Problem) -> Array:
    """The transition matrix, with the lured labels counted where the data put them."""
    noise, labels, num_classes = reading.noise, problem.votes.labels, len(problem.closeness)
    chances, _ = labelling.row_chances(noise, problem.votes, problem.lured)
    truth = labelling.true_class_probs(reading.probs, chances) * problem.weights[:, None]
    wrong = (labels[:, :, None] >= 0) & ~is_class(labels, num_classes)
    lured, by_class = noise.lure * problem.lured, (1 - noise.lure) * noise.targets.T[labels]
    counts = (truth[:, None] * wrong * lured / (lured + by_class + 1e-20)).reshape(-1, num_classes)
    counts = jax.ops.segment_sum(counts, labels.reshape(-1), num_classes).T + noise.targets
    counts /= jnp.maximum(counts.sum(axis=1, keepdims=True), 1e-20)
    targets = (1 - noise.lure) * noise.targets + noise.lure * counts
    return jnp.diag(1 - noise.rates) + noise.rates[:, None] * targets


@jax.jit
def summarise(position: Array, problem: Problem, given: Given) -> dict[str, Array]:
    """What a position says of the data, without the arrays that have a row for each of its rows."""
    reading = read(position, problem, given)
    cast = problem.weights[:, None] * (problem.votes.labels >= 0)
    agreeing = problem.votes.labels == problem.rows.top[:, None]
    return {
        "coefficients": reading.unknowns.coefficients,
        "transition": _mean_transition(reading, problem),
        "annotator_odds": jnp.exp(reading.unknowns.annotators),
        "noise_rate": reading.noise_rate,
        "accuracy": reading.accuracy,
        "agreement": jnp.sum(cast * agreeing) / jnp.maximum(cast.sum(), 1e-20),
        "breach": breach(problem.limits, reading.probs, reading.accuracy, problem.weights),
        "lured_share": jnp.asarray(reading.noise.lure),
    }
