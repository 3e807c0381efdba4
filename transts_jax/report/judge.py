"""Scoring every method in the same way: on one set of labels, through one noise matrix."""

import dataclasses
import functools
import os
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from transts_jax import api
from transts_jax.api.noisy_evaluation import corrected, doubts_about, inverse, matrices_of
from transts_jax.api.predictions import check_top_batch
from transts_jax.core.problems import quietly
from transts_jax.core.progress import progress_bar
from transts_jax.inputs.checks import Floats, Ints
from transts_jax.inputs.conversion import TO_PROBS, Kind
from transts_jax.report.accuracy_curves import Curves, curves_of
from transts_jax.report.comparison import UNCALIBRATED, Result
from transts_jax.sweeps import default_percentiles

_NUM_RESAMPLES = 200


def curves(
    classes: ArrayLike,
    confidence: ArrayLike,
    labels: ArrayLike,
    *,
    transition: ArrayLike | api.Calibrator | None = None,
    weights: ArrayLike | None = None,
    class_names: Any = None,
) -> Curves:
    """Returns what `plot_reliability` and `plot_coverage` draw. Arguments are `evaluate_top`'s."""
    batch = check_top_batch(classes, confidence, labels, weights, class_names)
    corrects = [np.asarray(batch.predictions.correct, float)]
    if transition is not None:
        inverses = map(inverse, matrices_of(transition, None))
        corrects = [x[batch.labels, batch.classes].astype(float) for x in inverses]
    counts = np.ones(len(batch.labels)) if batch.weights is None else batch.weights.astype(float)
    return curves_of(np.asarray(batch.predictions.confidence), corrects, counts)


def embeddings_for(calibrator: api.Calibrator, embeddings: Floats | None) -> dict[str, Any]:
    """The keyword by which a corrector takes embeddings, or none for what has no use for them."""
    return {} if calibrator.embedding_size is None else {"embeddings": embeddings}


class Entry(NamedTuple):
    """A method to score.

    Attributes:
        note: Why it is shown for reference only, if it is.
        doubtful_by_design: Whether the note stands in for the fit's warnings.
    """

    fit: Callable[[], api.Calibrator]
    note: str | None = None
    doubtful_by_design: bool = False


@dataclasses.dataclass(frozen=True)
class Judge:
    """Test rows: their scores by kind, their labels, and a calibrator that holds their noise."""

    scores: Mapping[Kind, Any]
    labels: Ints
    noise: api.Calibrator | None = None
    weights: Floats | None = None
    embeddings: Floats | None = None

    @functools.cached_property
    def uncalibrated(self) -> Floats:
        """The probabilities that the scores stand for."""
        ((kind, scores),) = self.scores.items()
        return TO_PROBS[kind](scores, kind)

    def metrics(self, calibrator: api.Calibrator | None, **options: Any) -> dict[str, float]:
        """What `evaluate` gives, with these options, for the calibrated or the bare scores."""
        options = {"transition": self.noise, "weights": self.weights, "num_resamples": 0} | options
        with quietly():
            if calibrator is None:
                return api.evaluate(self.uncalibrated, self.labels, **options)
            if calibrator.top_label_only:
                return api.evaluate_top(*self._top(calibrator), self.labels, **options)
            probs = calibrator.predict_proba(**self._keywords(calibrator))
            return api.evaluate(probs, self.labels, **options)

    def doubts(self, calibrator: api.Calibrator | None) -> list[str]:
        """Why the correction for the noise cannot be trusted for these predictions, if so."""
        if self.noise is None:
            return []
        batch = check_top_batch(*self._top(calibrator), self.labels, self.weights, None)
        return doubts_about(corrected(batch, matrices_of(self.noise, None)[0]))

    def results(self, entries: Mapping[str, Entry]) -> list[Result]:
        """Scores the uncalibrated predictions, then fits and scores each entry."""
        results = [self.bare(UNCALIBRATED)]
        with progress_bar("Calibrating", len(entries)) as advance:
            for name, entry in entries.items():
                results.append(self.attempt(name, entry))
                advance(name)
        return results

    def bare(self, name: str) -> Result:
        """Scores the predictions as they are."""
        return Result(name, *self._scored(None), notes=tuple(self.doubts(None)))

    def attempt(self, name: str, entry: Entry) -> Result:
        """Fits and scores one entry. A failure becomes a note."""
        try:
            return self._result(name, entry)
        # Whatever goes wrong in one method, the others' results are still worth having.
        except Exception as error:
            if os.environ.get("TRANSTS_TRACEBACK"):
                raise
            reason = str(error).partition("\n")[0] or type(error).__name__
            return Result(name, notes=(f"Failed: {reason}",))

    def sensitivity(self, transts: Callable[[float], api.Calibrator]) -> dict[float, float]:
        """The ECE of what `transts` fits at each percentile that suits the number of classes."""
        percentiles, errors = default_percentiles(self.uncalibrated.shape[1]), {}
        with quietly(), progress_bar("Varying τ", len(percentiles)) as advance:
            for percentile in percentiles:
                errors[percentile] = self.metrics(transts(percentile), metrics=["ece"])["ece"]
                advance(f"{percentile:g}")
        return errors

    def _keywords(self, calibrator: api.Calibrator) -> dict[str, Any]:
        scores = {str(kind): scores for kind, scores in self.scores.items()}
        return scores | embeddings_for(calibrator, self.embeddings)

    def _top(self, calibrator: api.Calibrator | None) -> tuple[Any, Any]:
        if calibrator is None:
            return self.uncalibrated.argmax(axis=1), self.uncalibrated.max(axis=1)
        return calibrator.predict_top(**self._keywords(calibrator))

    def _scored(self, calibrator: api.Calibrator | None) -> tuple[dict[str, float], Curves]:
        arguments = *self._top(calibrator), self.labels
        options: dict[str, Any] = {"transition": self.noise, "weights": self.weights}
        with quietly():
            ranges = api.evaluate_top(
                *arguments, metrics=["accuracy", "ece"], num_resamples=_NUM_RESAMPLES, **options
            )
        return self.metrics(calibrator) | ranges, curves(*arguments, **options)

    def _result(self, name: str, entry: Entry) -> Result:
        with quietly():
            calibrator = entry.fit()
        doubts = [] if entry.doubtful_by_design else calibrator.diagnostics["warnings"]
        notes = (*filter(None, [entry.note]), *doubts, *self.doubts(calibrator))
        return Result(name, *self._scored(calibrator), calibrator, notes, entry.note is None)
