"""Fitting the confidence map and the noise together, and finding how sure the noise rate is."""

import math
from typing import Any, NamedTuple

import jax
import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize

from transts_jax.calibrators.auto.labelling import Votes
from transts_jax.calibrators.auto.posterior import (
    Given,
    Problem,
    costs_and_slope,
    prepare,
    summarise,
)
from transts_jax.core.runtime import one_blas_thread

_MAX_STEPS, _PROBE_STEPS = 300, 40
# In nats: a descent ends on a step that gains less.
_LEAST_GAIN, _PROBE_LEAST_GAIN = 1e-3, 1e-2
_PROBE_DISTANCE = 0.04
# Half of the 90% point of chi-squared with one degree of freedom.
_NATS_AT_90 = 1.353
# What no number of rows removes, since the model of the noise is never exact.
_MODEL_ERROR, _MODEL_ERROR_PER_INSTANCE_NOISE = 0.025, 0.15


class _Minimum(NamedTuple):
    position: NDArray[np.float64]
    loss: float
    num_steps: int
    found: dict[str, Any]


def _descend(
    problem: Problem,
    given: Given,
    start: NDArray[np.float64],
    max_steps: int = _MAX_STEPS,
    least_gain: float = _LEAST_GAIN,
) -> _Minimum:
    """Runs on the host: a compiled L-BFGS takes four times as long to compile as this fit."""
    given = Given(*(np.asarray(value, np.float32) for value in given))

    def loss_and_slope(position: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        terms, slope = jax.device_get(costs_and_slope(position.astype("f4"), problem, given))
        return sum(term.sum(dtype=float) for term in terms), slope.astype(float)

    relative_gain = least_gain / max(loss_and_slope(start)[0], 1)
    options = {"maxiter": max_steps, "ftol": relative_gain, "gtol": 1e-3, "maxls": 10}
    with one_blas_thread():
        end = minimize(loss_and_slope, start, jac=True, method="L-BFGS-B", options=options)
    found = jax.device_get(summarise(end.x.astype("f4"), problem, given))
    return _Minimum(end.x, end.fun, end.nit, found)


def _ranges(problem: Problem, given: Given, best: _Minimum) -> dict[str, float]:
    """A 90% range of the noise rate from its profile likelihood, and the accuracy at each end."""
    rate, accuracy = float(best.found["noise_rate"]), float(best.found["accuracy"])

    def refit(**changes: float) -> _Minimum:
        changed = given._replace(**changes)
        return _descend(problem, changed, best.position, _PROBE_STEPS, _PROBE_LEAST_GAIN)

    less = refit(noise_rate=max(rate - _PROBE_DISTANCE, 0))
    more = refit(noise_rate=min(rate + _PROBE_DISTANCE, 1))
    unassuming = refit(assume=0) if best.found["violation"] > 0 else best
    model_error = (
        _MODEL_ERROR + _MODEL_ERROR_PER_INSTANCE_NOISE * float(best.found["lured_share"]) * rate
    )

    def reach(probe: _Minimum) -> float:
        rise = max(probe.loss - best.loss, 1e-3)
        distance = abs(float(probe.found["noise_rate"]) - rate)
        return math.hypot(distance * math.sqrt(_NATS_AT_90 / rise), model_error)

    low = max(min(rate - reach(less), unassuming.found["noise_rate"]), 0)
    # If the classifier is perfect, every label that differs from it is wrong. There are no more.
    most = max(1 - best.found["agreement"], rate) + model_error
    high = min(rate + reach(more), most, 1)
    span = more.found["noise_rate"] - less.found["noise_rate"]
    slope = max(more.found["accuracy"] - less.found["accuracy"], 0) / span
    return {
        "noise_rate_low": low,
        "noise_rate_high": high,
        "accuracy_at_low_noise": max(
            min(accuracy - slope * (rate - low), unassuming.found["accuracy"]), 0
        ),
        "accuracy_at_high_noise": min(accuracy + slope * (high - rate), 1),
        "noise_rate_without_assumptions": unassuming.found["noise_rate"],
    }


def _is_unrelated(problem: Problem) -> bool:
    """Whether the labels match the top class no better than chance, with no other evidence.

    A useless model then explains them as well as useless labels do.
    """
    labels, top, weights = jax.device_get((problem.votes.labels, problem.rows.top, problem.weights))
    if labels.shape[1] > 1 or np.any((np.asarray(problem.verified) >= 0) & (weights > 0)):
        return False
    shares = weights / weights.sum()
    label_shares, top_shares = (
        np.bincount(x, shares, len(problem.closeness)) for x in (labels[:, 0].clip(0), top)
    )
    chance, agreement = label_shares @ top_shares, shares @ (labels[:, 0] == top)
    return agreement - chance <= 3 * math.sqrt(max(chance * (1 - chance), 0) / weights.sum())


def fit_jointly(
    logits: Any,
    votes: Votes,
    transition: Any = None,
    *,
    weights: Any = None,
    noise_rate: float | None = None,
    verified_labels: Any = None,
    num_annotators: int = 0,
    find_range: bool = True,
    assume: bool = True,
    instance_noise: bool = True,
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Returns the parameters of the map and of the noise, and what the fit found.

    Args:
        logits: Held-out logits, shape (N, K).
        votes: Their noisy labels.
        transition: The noise, if it is known.
        weights: Shape (N,). Only their ratios matter, and a row of weight 0 is ignored.
        noise_rate: The share of wrong labels, if that alone is known.
        verified_labels: Shape (N,): the true class where it is known, and -1 elsewhere.
        num_annotators: How many `votes.annotators` tells apart.
        find_range: Whether to find how sure an unknown noise rate is, which doubles the time.
        assume, instance_noise: False leaves out that part of the model, for an ablation.
    """
    num_rows, num_classes = logits.shape
    problem = prepare(
        logits,
        jax.tree.map(lambda x: np.asarray(x, np.int32), votes),
        np.asarray(np.full(num_rows, -1) if verified_labels is None else verified_labels, np.int32),
        np.asarray(np.ones(num_rows) if weights is None else weights, np.float32),
        num_annotators,
    )
    unknown = transition is None and noise_rate is None
    # Of the two readings, a useless model is the safe one.
    if unrelated := unknown and _is_unrelated(problem):
        noise_rate, unknown = 0, False
    given = Given(
        transition=np.zeros((num_classes, num_classes)) if transition is None else transition,
        noise_rate=-1 if noise_rate is None else noise_rate,
        # What the caller knows takes the place of the assumptions.
        assume=assume and unknown,
        instance_noise=instance_noise,
    )
    best = _descend(problem, given, np.zeros(sum(step.size for step in problem.steps)))

    found = {name: value for name, value in best.found.items() if name != "violation"}
    params = {name: found.pop(name) for name in ("coefficients", "transition", "annotator_odds")}
    params |= problem.typical._asdict()
    if transition is not None:
        params["transition"] = transition
    if not num_annotators:
        del params["annotator_odds"]
    if unknown and find_range:
        found |= _ranges(problem, given, best)
    if unrelated:
        found |= {
            "noise_rate_low": 0.0,
            "noise_rate_high": max(1 - found["agreement"], 1 - 1 / num_classes),
            "accuracy_at_low_noise": found["accuracy"],
            "accuracy_at_high_noise": 1.0,
            "noise_rate_without_assumptions": found["noise_rate"],
        }
    loss = best.loss / float(problem.weights.sum())
    status = {"loss": loss, "converged": best.num_steps < _MAX_STEPS, "num_steps": best.num_steps}
    return params, status | found
