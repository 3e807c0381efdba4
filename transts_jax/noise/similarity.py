"""Noise that follows a classifier's own confusions."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray


def sridn(labels: NDArray[Any], probs: NDArray[Any], rate: float) -> NDArray[Any]:
    """Similarity-related instance-dependent noise (Bae et al., 2022). Nothing in it is random.

    The `floor(rate * N)` rows whose true class is least probable get their most probable other
    class. The authors' code reads the new labels from a file, so that choice is our reading.
    """
    rows = np.arange(len(labels))
    # Rounded first, because 0.29 * 100 falls just short of 29.
    count = math.floor(round(rate * len(labels), 6))
    flipped = np.argsort(probs[rows, labels], kind="stable")[:count]
    is_true = labels[flipped, None] == np.arange(probs.shape[1])
    noisy = labels.copy()
    noisy[flipped] = np.where(is_true, -np.inf, probs[flipped]).argmax(axis=1)
    return noisy
