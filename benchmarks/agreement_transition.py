"""Confident learning's estimate of the transition matrix."""

import numpy as np
from agreement_common import Cause, Check, overconfident
from cleanlab import count
from scipy.special import softmax

import transts_jax as tj

NUM_CLASSES, FLIP_RATE = 5, 0.2


def confident_counts(probs, labels):
    """Counts rows by observed label and guessed class."""
    thresholds = np.array([probs[labels == k, k].mean() for k in range(NUM_CLASSES)])
    counts = np.zeros((NUM_CLASSES, NUM_CLASSES))
    for row, label in zip(probs, labels, strict=True):
        candidates = np.flatnonzero(row >= thresholds - 1e-6)
        if len(candidates):
            counts[label, candidates[0] if len(candidates) == 1 else row.argmax()] += 1
    return counts


def rescale(counts, labels):
    return counts * (np.bincount(labels) / counts.sum(axis=1))[:, None]


def round_by_largest_remainder(counts):
    whole, remainders = np.divmod(counts, 1)
    # Of two equal remainders, the later is rounded up first.
    ranks = np.argsort(np.argsort(remainders, axis=1, kind="stable")[:, ::-1], axis=1)
    return whole + (ranks < remainders.sum(axis=1, keepdims=True).round())


def to_transition(counts):
    return (counts / counts.sum(axis=0)).T


def checks():
    logits, labels = overconfident(8, NUM_CLASSES)
    # Flips go one way, so that a transposed matrix cannot pass.
    labels = (labels + (np.random.default_rng(9).random(len(labels)) < FLIP_RATE)) % NUM_CLASSES
    probs = softmax(logits, axis=1)
    ours = tj.estimate_transition(logits, labels, method="confident_learning")
    raw = count.compute_confident_joint(labels, probs, calibrate=False)
    theirs = to_transition(rescale(raw, labels))
    yield Check("transition, from unrounded counts", "cleanlab", ours, theirs)

    _, noise_matrix, *_ = count.estimate_py_and_noise_matrices_from_probabilities(
        labels, probs, converge_latent_estimates=False
    )
    exact = rescale(confident_counts(probs, labels), labels)
    rounded = round_by_largest_remainder(exact)
    cause = Cause("rounds the counts", to_transition(exact), to_transition(rounded))
    yield Check("transition, transposed", "cleanlab", ours, noise_matrix.T, cause=cause)
