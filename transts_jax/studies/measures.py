"""What a cell can show beyond the metrics of `evaluate`. Most need a simulation's clean labels."""

import functools

import numpy as np
from scipy.special import entr

from transts_jax import api
from transts_jax.core.problems import quietly
from transts_jax.inputs.conversion import TO_PROBS
from transts_jax.metrics.table import METRICS
from transts_jax.report import Result
from transts_jax.scores import Scores

MEASURES = (
    *METRICS,
    "temperature",
    "overconfidence",
    "temperature_gap",
    "matrix_error",
    "entropy",
    "true_class_prob",
    "wrong_label_prob",
    "true_class_nll",
    "wrong_label_nll",
)


def measures_of(result: Result, scores: Scores) -> dict[str, float]:
    """Returns those of `MEASURES` that are defined for the result."""
    found = {name: x for name, x in result.values.items() if name in MEASURES and x is not None}
    if result.curves:
        found["overconfidence"] = result.curves.mean_confidence - found["accuracy"]
    calibrator = result.calibrator
    if result.corrects_classes or (calibrator and calibrator.top_label_only):
        return found
    if calibrator and calibrator.temperature and scores.val_clean_labels is not None:
        found["temperature_gap"] = abs(calibrator.temperature / _clean_temperature(scores) - 1)
    if calibrator and calibrator.transition is not None and scores.true_transition is not None:
        found["matrix_error"] = np.diag(calibrator.transition - scores.true_transition).mean()
    return found | _on_validation_rows(calibrator, scores)


@functools.lru_cache(maxsize=1)
def _clean_temperature(scores: Scores) -> float:
    with quietly():
        clean = api.fit(scores.val_logits, scores.val_clean_labels, method="temperature")
    assert clean.temperature is not None
    return clean.temperature


def _on_validation_rows(calibrator: api.Calibrator | None, scores: Scores) -> dict[str, float]:
    logits, given, clean = scores.val_logits, scores.val_labels, scores.val_clean_labels
    probs = calibrator.predict_proba(logits) if calibrator else TO_PROBS["logits"](logits, "logits")
    found = {"entropy": entr(probs).sum(axis=1).mean()}
    if clean is not None and len(wrong := np.flatnonzero(given != clean)):
        for name, labels in {"true_class": clean, "wrong_label": given}.items():
            chosen = np.maximum(probs[wrong, labels[wrong]], np.finfo(np.float32).tiny)
            found |= {f"{name}_prob": chosen.mean(), f"{name}_nll": -np.log(chosen).mean()}
    return found
