"""What a correction says of the noise, of the classifier's mistakes, and of the labels."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from transts_jax.inputs.checks import Floats, Ints


def _rows_summing_to_one(counts: Floats) -> Floats:
    """A class without any mass is taken as clean."""
    counts = counts + np.diag(counts.sum(axis=1) <= 0)
    return counts / counts.sum(axis=1, keepdims=True)


def transition_from_correction(predicted_and_true: Floats, probs: Floats, labels: Ints) -> Floats:
    """Recovers the transition matrix from H.

    If the prediction depends on the true class only through the label, P(predicted | true) is the
    transition times P(predicted | label). That holds for a classifier that memorised its labels.
    For a robust one the result tends to the identity, whatever the noise.

    Args:
        predicted_and_true: The sum over training rows of H(x)[k, j] · probs[k].
        probs: The classifier's probabilities on those rows.
        labels: Their noisy labels.
    """
    by_label = np.zeros(predicted_and_true.shape)
    np.add.at(by_label, labels, probs)
    by_true_class = _rows_summing_to_one(np.asarray(predicted_and_true, float).T)
    solved = np.linalg.lstsq(_rows_summing_to_one(by_label).T, by_true_class.T, rcond=None)[0].T
    return _rows_summing_to_one(np.maximum(solved, 0))


def transition_by_counting(corrected: Floats, labels: Ints) -> Floats:
    """Takes the corrected class for the true one, and counts the labels that it goes with."""
    counts = np.zeros((corrected.shape[1],) * 2)
    np.add.at(counts, (corrected.argmax(axis=1), labels), 1)
    return _rows_summing_to_one(counts)


class Changes(NamedTuple):
    """How many predictions a correction leaves wrong, fixes, breaks, and leaves right."""

    still_wrong: int
    fixed: int
    broken: int
    still_right: int


def count_changes(before: NDArray, after: NDArray, true_classes: NDArray) -> Changes:
    """Compares the classes predicted before and after a correction."""
    outcomes = 2 * (before == true_classes) + (after == true_classes)
    still_wrong, fixed, broken, still_right = np.bincount(outcomes, minlength=4).tolist()
    return Changes(still_wrong, fixed, broken, still_right)


def rank_suspects(corrected: Floats, labels: Ints) -> NDArray[np.intp]:
    """Returns the rows whose label is not the corrected class, the least probable first."""
    gaps = corrected.max(axis=1) - corrected[np.arange(len(labels)), labels]
    return np.argsort(-gaps, kind="stable")[: np.count_nonzero(gaps > 0)]
