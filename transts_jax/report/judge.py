"""Scoring every method in the same way: on one set of labels, through one noise matrix."""

import dataclasses
from typing import Any

import jax
import numpy as np

from transts_jax import api
from transts_jax.api.noisy_evaluation import matrices_of
from transts_jax.core.targets import unmixing
from transts_jax.metrics import Reliability, reliability
from transts_jax.scores.checks import Ints

Scored = tuple[dict[str, float], Reliability]


@dataclasses.dataclass(frozen=True)
class Judge:
    """Held-out labels, and a calibrator that holds their noise if they are noisy."""

    labels: Ints
    noise: api.Calibrator | None = None

    def of_probs(self, probs: Any) -> Scored:
        """Scores a full distribution for each row."""
        probs = np.asarray(probs)
        metrics = api.evaluate(probs, self.labels, transition=self.noise, num_resamples=0)
        return self._completed(metrics, probs.argmax(axis=1), probs.max(axis=1))

    def of_calibrator(self, calibrator: api.Calibrator, **scores: Any) -> Scored:
        """Scores what a calibrator makes of `logits=` or `probs=`."""
        if not calibrator.top_label_only:
            return self.of_probs(calibrator.predict_proba(**scores))
        top = calibrator.predict_top(**scores)
        metrics = api.evaluate_top(*top, self.labels, transition=self.noise, num_resamples=0)
        return self._completed(metrics, *top)

    def _completed(self, metrics: dict[str, float], classes: Any, confidence: Any) -> Scored:
        correct = (classes == self.labels).astype(np.float32)
        if self.noise is not None:
            matrix = matrices_of(self.noise, None)[0]
            correct = np.asarray(unmixing(matrix, len(matrix)))[self.labels, classes]
            metrics |= api.evaluate_top(
                classes, confidence, self.labels, transition=self.noise, metrics=["accuracy", "ece"]
            )
        diagram = jax.jit(reliability)(confidence, correct, np.ones_like(correct))
        return metrics, jax.device_get(diagram)
