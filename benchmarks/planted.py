"""The arrays that the timings share: an over-confident classifier, and noisy labels."""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from transts_jax.noise import matrices


class Planted(NamedTuple):
    logits: np.ndarray
    estimator_logits: np.ndarray
    labels: np.ndarray
    clean_labels: np.ndarray
    transition: np.ndarray


def draw(rng, probs):
    return (rng.random((len(probs), 1)) > probs.cumsum(axis=1)[:, :-1]).sum(axis=1)


def planted(num_rows, num_classes, noise="symmetric", seed=0):
    """Temperature 2 calibrates the logits. The estimator gives the exact noisy posterior."""
    rng = np.random.default_rng(seed)
    true_logits = 6 * rng.standard_normal((num_rows, num_classes), np.float32)
    probs, transition = (
        softmax(true_logits, axis=1),
        np.array(getattr(matrices, noise)(num_classes, 0.4)),
    )
    clean = draw(rng, probs)
    estimator_logits = np.log(probs @ transition + np.float32(1e-30))
    return Planted(
        2 * true_logits, estimator_logits, draw(rng, transition[clean]), clean, transition
    )
