"""Fitting every method on one set of scores, and scoring each on the test rows."""

import warnings
from typing import Any

import jax
import jax.numpy as jnp
from ml_collections import ConfigDict

from transts_jax import api
from transts_jax.api.options import check_option
from transts_jax.calibrators import METHODS
from transts_jax.core.names import NameTable
from transts_jax.core.problems import CalibrationWarning
from transts_jax.core.softmax import apply_temperature
from transts_jax.metrics import reliability, top_label
from transts_jax.report import UNCALIBRATED, Result
from transts_jax.scores import Scores


def check_options(options: ConfigDict) -> None:
    """Raises on a mistake in `config.calibrate`."""
    for method in options.methods:
        METHODS[method]
    for name, choices in {"solver": ("newton", "grid"), "anchor_split": ("val", "train")}.items():
        NameTable(f"calibrate.{name}", dict.fromkeys(choices))[options[name]]
    for name in ("percentile", "num_anchors"):
        if options[name] is not None:
            check_option(name, options[name], num_classes=2)


def compare_methods(scores: Scores, options: ConfigDict) -> list[Result]:
    """Returns a result for the uncalibrated scores and for each method in `config.calibrate`."""
    check_options(options)
    results = [_score(UNCALIBRATED, apply_temperature(scores.test_logits, 1.0), scores, None)]
    for method in options.methods or api.methods():
        calibrator = _fit(method, scores, options)
        probs = calibrator.predict_proba(scores.test_logits)
        results.append(_score(method, probs, scores, calibrator))
    return results


def _fit(method: str, scores: Scores, options: ConfigDict) -> api.Calibrator:
    # The outputs show each warning beside its method.
    with warnings.catch_warnings(action="ignore", category=CalibrationWarning):
        extra = _anchor_arguments(scores, options) if METHODS[method].default_estimator else {}
        return api.fit(
            scores.val_logits,
            scores.val_labels,
            method=method,
            class_names=scores.class_names,
            solver=options.solver,
            **extra,
        )


def _anchor_arguments(scores: Scores, options: ConfigDict) -> dict[str, Any]:
    anchors = {"percentile": options.percentile, "num_anchors": options.num_anchors}
    if options.anchor_split == "val":
        return {"estimator_logits": scores.val_estimator_logits, **anchors}
    if scores.train_estimator_logits is None:
        raise ValueError("calibrate.anchor_split=train needs scores with train_estimator_logits.")
    return {"transition": api.estimate_transition(scores.train_estimator_logits, **anchors)}


def _score(name: str, probs: Any, scores: Scores, calibrator: api.Calibrator | None) -> Result:
    confidence, correct = top_label(probs, jnp.asarray(scores.test_labels))
    diagram = jax.device_get(jax.jit(reliability)(confidence, correct, jnp.ones_like(correct)))
    return Result(name, api.evaluate(probs, scores.test_labels), diagram, calibrator)
