"""What counts as agreement, and the data and definitions that the topics share."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator

UNEXPLAINED = "UNEXPLAINED"
# About eight float32 steps at 1.
ROUNDING = 1e-6


class Cause(NamedTuple):
    """Why two answers differ, with each recomputed in float64 without either library."""

    name: str
    ours: ArrayLike
    theirs: ArrayLike


class Check(NamedTuple):
    """A row of the table. A cause must predict both answers to the tolerance of agreement."""

    what: str
    peer: str
    ours: ArrayLike
    theirs: ArrayLike
    tolerance: float = ROUNDING
    cause: Cause | None = None

    @property
    def difference(self):
        return _gaps(self.ours, self.theirs).max()

    @property
    def furthest_pair(self):
        index = _gaps(self.ours, self.theirs).argmax()
        return [np.asarray(values).flat[index] for values in (self.ours, self.theirs)]

    @property
    def remainder(self):
        return np.max([_gaps(self.ours, self.cause.ours), _gaps(self.theirs, self.cause.theirs)])

    @property
    def verdict(self):
        if self.difference <= self.tolerance:
            return "agrees"
        return "explained" if self.cause and self.remainder <= self.tolerance else UNEXPLAINED


def _gaps(left, right):
    left, right = np.asarray(left, float), np.asarray(right, float)
    if left.shape != right.shape:
        raise ValueError(f"Cannot compare the shapes {left.shape} and {right.shape}.")
    return np.abs(left - right)


def overconfident(seed, num_classes, num_rows=3000):
    """Returns labels, and logits that are 2.4 times too large and biased by class.

    The logits are exact in float32, so that every library is given the same numbers.
    """
    rng = np.random.default_rng(seed)
    true_logits = rng.normal(0, 1.2, (num_rows, num_classes))
    labels = np.argmax(true_logits + rng.gumbel(size=true_logits.shape), axis=1)
    logits = 2.4 * true_logits + np.linspace(-0.5, 0.5, num_classes)
    return logits.astype(np.float32).astype(float), labels


def log_loss(probs, labels):
    return -np.log(np.asarray(probs, float)[np.arange(len(labels)), labels]).mean()


def even_edges(num_bins):
    """Returns the inner edges of equal-width bins."""
    return np.arange(1, num_bins) / num_bins


def bin_of(scores, inner_edges, *, closed):
    """Returns each score's bin. `closed` is the side on which a bin includes its edge."""
    return np.searchsorted(inner_edges, scores, {"right": "left", "left": "right"}[closed])


class _GivenScores(ClassifierMixin, BaseEstimator):
    def fit(self, scores, labels):
        self.classes_ = np.unique(labels)
        return self

    def decision_function(self, scores):
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict(self, scores):
        raise NotImplementedError("scikit-learn requires this method, and does not call it.")


def sklearn_calibrator(method, scores, labels):
    """Fits scikit-learn's calibrator on scores as they are. A binary score is one column."""
    model = FrozenEstimator(_GivenScores().fit(scores, labels))
    return CalibratedClassifierCV(model, method=method).fit(scores, labels)
