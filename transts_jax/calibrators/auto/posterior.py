"""The posterior of the confidence map and the noise, and what it needs of the rows."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, ArrayLike, Float, Int

from transts_jax.calibrators.auto import confidence, labelling
from transts_jax.calibrators.auto.assumptions import Assumptions, assumptions_of, violation
from transts_jax.calibrators.auto.confidence import (
    NUM_COEFFICIENTS,
    Features,
    Typical,
    is_class,
    of_class,
)
from transts_jax.calibrators.auto.labelling import Noise, Votes
from transts_jax.core.likelihood import logit_gaps
from transts_jax.core.rows import blank_masked, effective_count, row_weights, weighted_mean

START = (2.0,) + (0.0,) * (NUM_COEFFICIENTS - 1)
_SCORES_TO_SIZE_STEPS = 2**16


class Unknowns(NamedTuple):
    """What the fit finds. Rates, shares and odds are on a logarithmic scale.

    Attributes:
        coefficients: Those of the confidence map.
        noise_rate: The share of wrong labels.
        class_rates: How each class's rate differs from it.
        targets: How each pair's share of the wrong labels differs from the shared pattern.
        learnt: How far that pattern follows the classes that the scores keep close together.
        instance_noise: The share of wrong labels that depend on the scores of their own row.
        annotators: How each annotator's rate differs from the rest.
    """

    coefficients: Array
    noise_rate: Array
    class_rates: Array
    targets: Array
    learnt: Array
    instance_noise: Array
    annotators: Array


class Problem(NamedTuple):
    """The rows of one fit.

    Attributes:
        weights: They count rows, so their sum is the effective number of rows.
        verified: The true class where it is known, and -1 elsewhere.
        by_instance: `instance_chances` of the scores, tempered to predict the noisy labels.
        closeness: How much closer than its other classes the scores keep each pair.
        whitening, steps: Roughly the posterior's width along each unknown. The descent moves in
            these units, so that it sees a round bowl.
    """

    typical: Typical
    rows: Features
    limits: Assumptions
    votes: Votes
    weights: Float[Array, " n"]
    verified: Int[Array, " n"]
    by_instance: Float[Array, "n votes k"]
    closeness: Float[Array, "k k"]
    whitening: Array
    steps: Unknowns


def _label_probs(gaps: Array, votes: Votes, weights: Array) -> Array:
    """The softmax of the gaps that best predicts the noisy labels."""
    cast = weights[:, None] * (votes.labels >= 0)
    observed = jnp.sum(cast * jnp.take_along_axis(gaps, jnp.maximum(votes.labels, 0), axis=1))

    def halve(_: int, ends: Array) -> Array:
        middle = ends.mean()
        probs = jax.nn.softmax(jnp.exp(middle) * gaps)
        too_flat = jnp.sum(cast * jnp.sum(probs * gaps, axis=1, keepdims=True)) < observed
        return ends.at[jnp.where(too_flat, 0, 1)].set(middle)

    # Bisection compiles in a fraction of the time that the temperature's own solver takes.
    ends = lax.fori_loop(0, 16, halve, jnp.log(jnp.array([0.01, 100.0], jnp.float32)))
    return jax.nn.softmax(jnp.exp(ends.mean()) * gaps)


def _closeness(typical: Typical) -> Array:
    gaps = jnp.log1p(typical.pair_gaps)
    others = ~jnp.eye(len(gaps), dtype=bool)
    closeness = others * (gaps.mean(axis=1, where=others, keepdims=True) - gaps)
    return closeness / jnp.maximum(closeness.std(), 1e-2)


def _whitening(typical: Typical, rows: Features, weights: Array) -> Array:
    """The inverse root of the coefficients' Fisher information, from some of the rows."""
    stride = max(1, rows.gaps.size // _SCORES_TO_SIZE_STEPS)
    rows, weights = jax.tree.map(lambda x: x[::stride], (rows, weights))

    def root_probs(coefficients: Array) -> Array:
        return jnp.sqrt(confidence.class_probs(coefficients, typical, rows) + 1e-12)

    slopes = jax.jacfwd(root_probs)(jnp.array(START, jnp.float32))
    slopes = (slopes * jnp.sqrt(stride * weights)[:, None, None]).reshape(-1, NUM_COEFFICIENTS)
    values, vectors = jnp.linalg.eigh(jnp.matmul(slopes.T, slopes, precision="highest"))
    return vectors * lax.rsqrt(jnp.maximum(values, 0) + 1)[None]


def _steps(rows: Features, votes: Votes, weights: Array, num_annotators: int) -> Unknowns:
    """Each is the inverse root of its prior's curvature plus a share of the votes on it."""
    cast = weights[:, None] * (votes.labels >= 0)
    pairs = jnp.zeros((rows.gaps.shape[1],) * 2, jnp.float32)
    pairs = pairs.at[rows.top[:, None], votes.labels].add(cast)
    by_annotator = jnp.zeros(num_annotators, jnp.float32)
    if votes.annotators is not None:
        by_annotator = by_annotator.at[votes.annotators].add(cast)
    overall = 4 * lax.rsqrt(pairs.sum() + 1)
    return Unknowns(
        coefficients=jnp.ones(NUM_COEFFICIENTS, jnp.float32),
        noise_rate=overall,
        class_rates=lax.rsqrt(4 + 0.1 * pairs.sum(axis=1)),
        targets=lax.rsqrt(8 + 0.2 * pairs),
        learnt=overall,
        instance_noise=2 * overall,
        annotators=lax.rsqrt(1 + 0.2 * by_annotator),
    )


@functools.partial(jax.jit, static_argnames="num_annotators")
def prepare(
    logits: ArrayLike, votes: Votes, verified: ArrayLike, weights: ArrayLike, num_annotators: int
) -> Problem:
    """Prepares the rows. One of weight 0 may hold anything."""
    logits, votes, verified = jax.tree.map(
        lambda x: blank_masked(x, weights), (jnp.asarray(logits, jnp.float32), votes, verified)
    )
    counts = row_weights(weights, len(logits))
    counts *= effective_count(counts, len(logits)) / counts.sum()
    typical = confidence.describe(logits, counts)
    rows = confidence.features(typical, logits)
    gaps = jnp.maximum(logit_gaps(logits) / typical.scale, -confidence.LARGEST_GAP)
    return Problem(
        typical,
        rows,
        assumptions_of(logits, typical, counts),
        votes,
        counts,
        jnp.asarray(verified),
        labelling.instance_chances(_label_probs(gaps, votes, counts), votes),
        _closeness(typical),
        _whitening(typical, rows, counts),
        _steps(rows, votes, counts, num_annotators),
    )


# Noisy rows share the errors of the noise model, so they tell less than their number suggests.
_VERIFIED_WEIGHT = 5.0
# With this many verified rows, the penalty for violating the assumptions has half its weight.
_VERIFIED_TO_HALVE = 10.0


class Given(NamedTuple):
    """What a descent holds fixed. These are data, so that one compiled program serves them all.

    Attributes:
        transition: The noise, or zeros if it is unknown.
        noise_rate: The share of wrong labels, or -1 if it is unknown.
        assume: 1 to hold the fit to the assumptions, or 0.
        instance_noise: 1 to let wrong labels follow the scores, or 0.
    """

    transition: Any
    noise_rate: Any
    assume: Any
    instance_noise: Any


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
        instance_noise=given.instance_noise * jax.nn.sigmoid(found.instance_noise),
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
        + _normal(found.instance_noise, 4.0)
        + _student(found.annotators, 0.7, 4)
    )


def _costs(position: Array, problem: Problem, given: Given) -> tuple[Array, tuple[Array, Array]]:
    reading, weights = read(position, problem, given), problem.weights
    chances, log_factor = labelling.row_chances(reading.noise, problem.votes, problem.by_instance)
    joint = reading.probs * chances + 1e-20
    of_votes = jnp.log(joint.sum(axis=1))

    # Given the scores and the votes, so it does not matter if those chose the rows to verify.
    is_verified = problem.verified >= 0
    of_truth = jnp.log(of_class(joint, jnp.maximum(problem.verified, 0))) - of_votes
    num_verified = jnp.sum(weights * is_verified)
    boost = jnp.minimum(_VERIFIED_WEIGHT, weights.sum() / (num_verified + 1e-9))
    by_row = -weights * (of_votes + log_factor + boost * jnp.where(is_verified, of_truth, 0))

    strength = given.assume * weights.sum() / (1 + num_verified / _VERIFIED_TO_HALVE)
    shared = strength * violation(problem.limits, reading.probs, reading.accuracy, weights)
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
    """The transition matrix, with instance-dependent labels counted where the data put them."""
    noise, labels, num_classes = reading.noise, problem.votes.labels, len(problem.closeness)
    chances, _ = labelling.row_chances(noise, problem.votes, problem.by_instance)
    truth = labelling.true_class_probs(reading.probs, chances) * problem.weights[:, None]
    wrong = (labels[:, :, None] >= 0) & ~is_class(labels, num_classes)
    by_instance, by_class = (
        noise.instance_noise * problem.by_instance,
        (1 - noise.instance_noise) * noise.targets.T[labels],
    )
    counts = (truth[:, None] * wrong * by_instance / (by_instance + by_class + 1e-20)).reshape(
        -1, num_classes
    )
    counts = jax.ops.segment_sum(counts, labels.reshape(-1), num_classes).T + noise.targets
    counts /= jnp.maximum(counts.sum(axis=1, keepdims=True), 1e-20)
    targets = (1 - noise.instance_noise) * noise.targets + noise.instance_noise * counts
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
        "violation": violation(problem.limits, reading.probs, reading.accuracy, problem.weights),
        # The share of the noise that is instance-dependent, under the key that files hold.
        "lured_share": jnp.asarray(reading.noise.instance_noise),
    }
