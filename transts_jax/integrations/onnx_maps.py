"""The calibrators' maps as ONNX graphs. Each follows its JAX original step by step."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from transts_jax.auto.confidence import LARGEST_GAP, calibrate
from transts_jax.calibrators import Params, affine
from transts_jax.calibrators.classwise import apply_cts
from transts_jax.calibrators.ensemble import apply_ets
from transts_jax.calibrators.temperature import apply_fitted_temperature
from transts_jax.core.likelihood import LOWEST_GAP
from transts_jax.integrations.onnx_graph import Value
from transts_jax.scores.conversion import LOWEST_ZERO_GAP, Kind

_LIFT_OF_SUBNORMALS = 2.0**64


def to_logits(scores: Value, kind: Kind, binary_score: bool, zero_gap: float | None) -> Value:
    """What `Calibrator.predict_proba` does to its input, except that nothing is checked."""
    if binary_score and kind == "probs":
        scores = (-scores + 1).at_least(0).op("Concat", scores, axis=1)
    elif binary_score:
        certain = scores.op("IsInf", detect_negative=0)
        scores = certain.choose(-np.inf, 0).op("Concat", certain.choose(0, scores), axis=1)
    logits = _log(scores) if kind == "probs" else scores
    is_zero, top = logits.op("IsInf", detect_positive=0), logits.row_max()
    below_the_rest = is_zero.choose(top, logits).row_min() - top - math.log(2)
    return is_zero.choose(top + below_the_rest.at_most(zero_gap or LOWEST_ZERO_GAP), logits)


def _log(probs: Value) -> Value:
    # A runtime's vectorised logarithm may read a subnormal number as the smallest normal one.
    lifted = (probs * _LIFT_OF_SUBNORMALS).log() - math.log(_LIFT_OF_SUBNORMALS)
    return probs.op("Less", np.finfo(np.float32).tiny).choose(lifted, probs.log())


def _gaps(logits: Value) -> Value:
    return (logits - logits.row_max()).at_least(LOWEST_GAP)


def _is_class(classes: Value, num_classes: int) -> Value:
    return classes.op("Equal", np.arange(num_classes, dtype=np.int64))


def keep_top_class(probs: Value, logits: Value, num_classes: int) -> Value:
    """Lifts the class of the largest logit where rounding has tied it."""
    top = logits.top_class()
    displaced = probs.top_class().op("Equal", top).op("Not")
    lifted = probs.row_max() * (1 + np.finfo(np.float32).eps)
    return _is_class(top, num_classes).op("And", displaced).choose(lifted, probs)


def _temperature(params: Params, logits: Value, num_classes: int) -> Value:
    return (_gaps(logits) / params["temperature"]).softmax()


def _class_temperatures(params: Params, logits: Value, num_classes: int) -> Value:
    return (logits / params["class_temperatures"]).softmax()


def _ensemble(params: Params, logits: Value, num_classes: int) -> Value:
    tempered, untouched, uniform = params["mixture"]
    mixed = _temperature(params, logits, num_classes) * tempered
    return mixed + _gaps(logits).softmax() * untouched + uniform / num_classes


def _affine(params: Params, logits: Value, num_classes: int) -> Value:
    scale = params["scale"]
    scaled = logits * scale if scale.ndim == 1 else logits.op("MatMul", scale.T)
    return (scaled + params["bias"]).softmax()


def _dirichlet(params: Params, logits: Value, num_classes: int) -> Value:
    log_probs = _gaps(logits).op("LogSoftmax", axis=1).at_least(affine.LOWEST_LOG_PROB)
    return _affine(params, log_probs, num_classes)


def _auto(params: Params, logits: Value, num_classes: int) -> Value:
    gap, log_gap, margin, mean_gap, bonus, reverse, own_margin, top_margin = params["coefficients"]
    pair_gaps, log_margins = params["pair_gaps"], np.log(params["class_margins"])
    by_pair = reverse * np.log1p(pair_gaps.T) + own_margin * log_margins[None]
    by_pair = by_pair + bonus + top_margin * log_margins[:, None]

    top = logits.top_class()
    is_top = _is_class(top, num_classes)
    gaps = (-_gaps(logits) / params["scale"]).at_most(LARGEST_GAP)
    relative = gaps * top.look_up(pair_gaps**-0.5)
    by_row = (is_top.choose(LARGEST_GAP, gaps).row_min() + 1).log() * margin
    by_row += (gaps.row_sum() / num_classes + 1e-3).log() * mean_gap
    behind = relative * gap + (relative + 1).log() * log_gap + top.look_up(by_pair) + by_row
    odds = is_top.choose(1, (-behind.at_least(-30)).op("Exp"))
    return _hold_top_class(odds / odds.row_sum(), is_top, num_classes)


def _hold_top_class(probs: Value, is_top: Value, num_classes: int) -> Value:
    confidence = is_top.choose(probs, 0).row_sum().at_least(1 / num_classes)
    capped = is_top.choose(confidence, probs.at_most(confidence))
    taken, room = (probs - capped).row_sum(), confidence - capped
    filled = capped + room * (taken / room.row_sum().at_least(1e-30)).at_least(0).at_most(1)
    return confidence.op("Greater", 1 / num_classes).choose(filled, confidence)


# By the function that applies a method, since several methods share one.
MAPS: dict[Any, Callable[[Params, Value, int], Value]] = {
    calibrate: _auto,
    apply_fitted_temperature: _temperature,
    apply_cts: _class_temperatures,
    apply_ets: _ensemble,
    affine.apply_affine: _affine,
    affine.apply_dirichlet: _dirichlet,
}
