"""The fit: one descent for each reading of the labels, and a last one at their weighted mean."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, ArrayLike, Float

from transts_jax.calibrators.auto import posterior, readings
from transts_jax.calibrators.auto.confidence import class_changes
from transts_jax.calibrators.auto.labelling import Votes
from transts_jax.calibrators.auto.posterior import Explanation, Model, Unknowns
from transts_jax.calibrators.auto.problem import Problem, prepare
from transts_jax.calibrators.auto.readings import FITTED, Belief, Outcome, Signs
from transts_jax.core import lbfgs
from transts_jax.core.meshes import on_any_mesh
from transts_jax.core.rows import row_weights, weighted_mean
from transts_jax.core.runtime import jit_lightly

_LAST = len(FITTED)
_MOST_STEPS_FOR_READING, _MOST_STEPS = 60, 300
# The last descent goes on until rounding stops it. One that stopped sooner could rest on a plateau,
# at a place that depends on the order of the rows and on the device.
_LAST_TOLERANCE = 0.001
# Fewer verified rows than this cannot stand in for scores that say nothing of the noise.
_LEAST_VERIFIED = 20
RANGE_KEYS = (
    "noise_rate_low",
    "noise_rate_high",
    "accuracy_at_low_noise",
    "accuracy_at_high_noise",
    "noise_rate_without_assumptions",
    "scores_are_decisions",
    "labels_seem_unrelated",
)


class _Fits(NamedTuple):
    """The end of each descent: the readings in rising order of their rate, then the last."""

    positions: Float[Array, "fits p"]
    outcomes: Outcome
    num_steps: Array
    converged: Array


def _accuracy(explained: Explanation, problem: Problem) -> Array:
    is_top = problem.rows.marks(problem.rows.top)
    return weighted_mean(jnp.sum(explained.probs, axis=1, where=is_top), problem.weights)


def _descend(
    model: Model, rate: Array, start: Array, memory: lbfgs.Memory, is_last: Array
) -> lbfgs.Descent:
    def total(position: Array) -> tuple[Array, Outcome]:
        explained = posterior.explain(position, rate, model)
        costs = posterior.costs(explained, model)
        cost, accuracy = costs.of_priors + costs.of_votes, _accuracy(explained, model.problem)
        slopes = posterior.slopes_of(explained.unknowns)
        bend = jnp.log(slopes[3:].mean() / slopes[:2].mean())
        return cost + costs.of_verified, Outcome(cost, costs.of_verified, accuracy, bend)

    tolerance = (0.02 + 2e-5 * model.problem.weights.sum()) * jnp.where(is_last, _LAST_TOLERANCE, 1)
    most_steps = jnp.where(is_last, _MOST_STEPS, _MOST_STEPS_FOR_READING)
    return lbfgs.minimise(total, start, memory, tolerance, most_steps)


def _is_blind(signs: Signs, problem: Problem) -> Array:
    """Whether nothing in the rows speaks of the noise."""
    has_verified = jnp.sum(problem.weights, where=problem.verified >= 0) >= _LEAST_VERIFIED
    has_crowd = jnp.any(jnp.sum(problem.cast > 0, axis=1) > 1)
    return (signs.are_decisions | signs.are_unrelated) & ~has_verified & ~has_crowd


def _belief(fits: _Fits, signs: Signs, problem: Problem) -> Belief:
    belief = readings.weigh(jax.tree.map(lambda x: x[:_LAST], fits.outcomes), signs, problem)
    # Where the rows are blind, taking the labels at their word is the safe reading.
    chance = jnp.where(signs.are_unrelated, 1 - 1 / len(problem.closeness), 0)
    cautious = Belief(*jnp.zeros(4, jnp.float32))._replace(
        high=jnp.maximum(1 - signs.agreement, chance)
    )
    return jax.tree.map(functools.partial(jnp.where, _is_blind(signs, problem)), cautious, belief)


def _fit_all(model: Model, signs: Signs, given_rate: Array) -> tuple[_Fits, Belief]:
    """One loop runs every descent, so that it is compiled once. A given rate skips to the last."""
    problem, size = model.problem, ravel_pytree(model.steps)[0].size
    rates = readings.highest_rate(signs, len(problem.closeness)) * FITTED

    def fit_next(turn: Array, state: Any) -> Any:
        fits, memory, _ = state
        belief, is_last = _belief(fits, signs, problem), turn == _LAST
        chosen = jnp.where(given_rate < 0, belief.mean, given_rate)
        # From the highest rate down, since clean labels say nothing of how labels go wrong.
        slot = jnp.where(is_last, _LAST, _LAST - 1 - turn)
        neighbour = jnp.where(is_last, jnp.abs(rates - chosen).argmin(), slot + 1)
        rate = jnp.where(is_last, chosen, rates[jnp.minimum(slot, _LAST - 1)])
        end = _descend(model, rate, fits.positions[neighbour], memory, is_last)
        outcome = _Fits(end.position, end.details, end.num_steps, end.converged)
        fits = jax.tree.map(lambda column, x: column.at[slot].set(x), fits, outcome)
        return fits, end.memory, belief._replace(mean=chosen)

    zeros = jnp.zeros(_LAST + 1, jnp.float32)
    positions = jnp.zeros((_LAST + 1, size), jnp.float32)
    fits = _Fits(positions, Outcome(*[zeros] * 4), zeros.astype(jnp.int32), zeros > 0)
    first = fits, lbfgs.Memory.empty(size), Belief(*zeros[:4])
    fits, _, belief = lax.fori_loop(jnp.where(given_rate < 0, 0, _LAST), _LAST + 1, fit_next, first)
    return fits, belief


def _ranges(
    fits: _Fits, belief: Belief, signs: Signs, problem: Problem, accuracy: Array
) -> dict[str, Array]:
    rates = readings.highest_rate(signs, len(problem.closeness)) * FITTED
    ends = readings.interpolate(
        jnp.stack([belief.low, belief.high]), rates, fits.outcomes.accuracy[:_LAST]
    )
    is_blind = _is_blind(signs, problem)
    values = (
        belief.low,
        belief.high,
        jnp.minimum(ends[0], accuracy),
        jnp.where(is_blind, 1, jnp.maximum(ends[1], accuracy)),
        belief.likeliest,
        is_blind & signs.are_decisions,
        is_blind & signs.are_unrelated,
    )
    return dict(zip(RANGE_KEYS, values, strict=True))


@functools.partial(jit_lightly, static_argnames="num_annotators")
@on_any_mesh
def _fit(
    rows: tuple[Any, Votes, Any, Any],
    transition: Array,
    given_rate: Array,
    keep_top_class: Array,
    scales: Unknowns,
    num_annotators: int,
) -> tuple[dict[str, Any], dict[str, Any]]:
    """What is given is data, so that one compiled program serves every kind of evidence."""
    problem = prepare(*rows)
    model = posterior.model_of(problem, transition, num_annotators, scales)
    signs = readings.signs_of(problem)
    fits, belief = _fit_all(model, signs, given_rate)
    explained = posterior.explain(fits.positions[_LAST], belief.mean, model)
    truth = posterior.true_classes(explained, problem)
    share_changed, is_clear_gain = class_changes(
        explained.probs, problem.rows, truth, problem.weights
    )
    changes_class, accuracy = is_clear_gain & ~keep_top_class, fits.outcomes.accuracy[_LAST]
    params = {
        **posterior.confidence_map(explained.unknowns, problem)._asdict(),
        "scale": problem.typical.scale,
        "pair_gaps": problem.typical.pair_gaps,
        "keeps_top_class": jnp.float32(~changes_class),
        "transition": posterior.mean_transition(explained, problem),
        "annotator_odds": jnp.exp(explained.unknowns.annotators),
    }
    found = {
        "loss": (fits.outcomes.cost + fits.outcomes.verified_cost)[_LAST] / problem.weights.sum(),
        "converged": fits.converged[_LAST] & jnp.isfinite(explained.probs).all(),
        "num_steps": fits.num_steps.sum(),
        "noise_rate": weighted_mean(jnp.sum(explained.probs * explained.rates, 1), problem.weights),
        "accuracy": accuracy,
        "agreement": signs.agreement,
        # The share of the noise that is instance-dependent, under the key that files hold.
        "lured_share": explained.instance_noise,
        "share_changed": share_changed * changes_class,
    }
    return params, found | _ranges(fits, belief, signs, problem, accuracy)


def fit_jointly(
    logits: Any,
    votes: Votes,
    transition: ArrayLike | None = None,
    *,
    weights: ArrayLike | None = None,
    noise_rate: ArrayLike | None = None,
    verified_labels: ArrayLike | None = None,
    num_annotators: int = 0,
    keep_top_class: bool = False,
    scales: Unknowns = posterior.SCALES,
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Returns the parameters of the map and of the noise, and what the fit found.

    It is valid under `jit` and `vmap`.

    Args:
        logits: Held-out logits, shape (N, K).
        votes: Their noisy labels.
        transition: The noise, if it is known.
        weights: Shape (N,). Only their ratios matter, and a row of weight 0 is ignored.
        noise_rate: The share of wrong labels, if that alone is known.
        verified_labels: Shape (N,): the true class where it is known, and -1 elsewhere.
        num_annotators: How many `votes.annotators` tells apart.
        keep_top_class: Whether to keep the predicted class even where another is clearly likelier.
        scales: Those of the priors. A tiny one takes that part out of the model.
    """
    num_rows, num_classes = logits.shape
    is_unknown = transition is None and noise_rate is None
    verified = jnp.full(num_rows, -1) if verified_labels is None else verified_labels
    indices = jax.tree.map(lambda x: jnp.asarray(x, jnp.int32), (votes, verified))
    matrix = jnp.zeros((num_classes,) * 2) if transition is None else transition
    params, found = _fit(
        (jnp.asarray(logits, jnp.float32), *indices, row_weights(weights, num_rows)),
        jnp.asarray(matrix, jnp.float32),
        jnp.asarray(-1 if is_unknown else 0 if noise_rate is None else noise_rate, jnp.float32),
        jnp.asarray(keep_top_class, bool),
        scales,
        num_annotators,
    )
    if transition is not None:
        params["transition"] = transition
    if noise_rate is not None:
        found["noise_rate"] = noise_rate
    if not num_annotators:
        del params["annotator_odds"]
    return params, {name: x for name, x in found.items() if is_unknown or name not in RANGE_KEYS}
