"""Fitting every method on one set of scores, and scoring each on the test rows."""

import warnings
from typing import Any

import jax
import jax.numpy as jnp
from ml_collections import ConfigDict

from transts_jax import api
from transts_jax.calibrators import METHODS
from transts_jax.core.problems import CalibrationWarning
from transts_jax.core.softmax import apply_temperature
from transts_jax.metrics import reliability, top_label
from transts_jax.report import UNCALIBRATED, Result
from transts_jax.scores import Scores


def compare_methods(scores: Scores, options: ConfigDict) -> list[Result]:
    """Returns a result for the uncalibrated scores and for each method in `config.calibrate`."""
    results = [_score(UNCALIBRATED, apply_temperature(scores.test_logits, 1.0), scores, None)]
    for method in options.methods or api.methods():
        calibrator = _fit(method, scores, options)
        probs = calibrator.predict_proba(scores.test_logits)
        results.append(_score(method, probs, scores, calibrator))
    return results


def _fit(method: str, scores: Scores, options: ConfigDict) -> api.Calibrator:
    extra = {}
    if METHODS[method].default_estimator:
        extra = {
            "estimator_logits": scores.val_estimator_logits,
            "percentile": options.percentile,
            "num_anchors": options.num_anchors,
        }
    # The outputs show each warning beside its method.
    with warnings.catch_warnings(action="ignore", category=CalibrationWarning):
        return api.fit(
            scores.val_logits,
            scores.val_labels,
            method=method,
            class_names=scores.class_names,
            solver=options.solver,
            **extra,
        )


def _score(name: str, probs: Any, scores: Scores, calibrator: api.Calibrator | None) -> Result:
    confidence, correct = top_label(probs, jnp.asarray(scores.test_labels))
    diagram = jax.device_get(jax.jit(reliability)(confidence, correct, jnp.ones_like(correct)))
    return Result(name, api.evaluate(probs, scores.test_labels), diagram, calibrator)
