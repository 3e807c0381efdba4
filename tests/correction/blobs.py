"""Separated classes, and a classifier that has memorised their noisy labels."""

from typing import NamedTuple

import numpy as np

from tests import reference

NOISE = np.array([[0.65, 0.35, 0.0], [0.0, 0.8, 0.2], [0.1, 0.0, 0.9]])


class Rows(NamedTuple):
    embeddings: np.ndarray
    logits: np.ndarray
    labels: np.ndarray
    classes: np.ndarray


def draw(seed, num_rows=1500, *, memorised=True):
    """Held-out rows get predictions that are as noisy as their labels, but independently."""
    rng = np.random.default_rng(seed)
    classes = rng.integers(3, size=num_rows)
    embeddings = 3 * np.eye(3, 8)[classes] + rng.standard_normal((num_rows, 8))
    labels = reference.draw(rng, NOISE[classes])
    predicted = labels if memorised else reference.draw(rng, NOISE[classes])
    logits = 8 * np.eye(3)[predicted] + 0.5 * rng.standard_normal((num_rows, 3))
    return Rows(embeddings.astype("f4"), logits.astype("f4"), labels, classes)


TRAIN, VAL, TEST = draw(0), draw(1, memorised=False), draw(2, memorised=False)
