"""What one fit needs of its rows, worked out once before the descent."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Float, Int

from transts_jax.auto import confidence, labelling
from transts_jax.auto.assumptions import Assumptions, assumptions_of
from transts_jax.auto.confidence import NUM_COEFFICIENTS, Features, Typical
from transts_jax.auto.labelling import Votes
from transts_jax.core.likelihood import logit_gaps
from transts_jax.core.rows import blank_masked, effective_count, row_weights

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
        lure: The share of wrong labels that follow the scores of their own row.
        annotators: How each annotator's rate differs from the rest.
    """

    coefficients: Array
    noise_rate: Array
    class_rates: Array
    targets: Array
    learnt: Array
    lure: Array
    annotators: Array


class Problem(NamedTuple):
    """The rows of one fit.

    Attributes:
        weights: They count rows, so their sum is the effective number of rows.
        verified: The true class where it is known, and -1 elsewhere.
        lured: What `lure_chances` gives for the scores, tempered to predict the noisy labels.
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
    lured: Float[Array, "n votes k"]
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
        lure=2 * overall,
        annotators=lax.rsqrt(1 + 0.2 * by_annotator),
    )


@functools.partial(jax.jit, static_argnames="num_annotators")
def pose(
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
        labelling.lure_chances(_label_probs(gaps, votes, counts), votes),
        _closeness(typical),
        _whitening(typical, rows, counts),
        _steps(rows, votes, counts, num_annotators),
    )
