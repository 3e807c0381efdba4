"""Planted problems, and float64 formulas that share no code with the package."""

import itertools
import math
from fractions import Fraction
from typing import NamedTuple

import numpy as np
from scipy import optimize, special


class Planted(NamedTuple):
    logits: np.ndarray
    labels: np.ndarray
    clean_labels: np.ndarray
    transition: np.ndarray
    estimator_logits: np.ndarray


def skewed_transition(num_classes, rate=0.4):
    """Far from symmetric, so that a transposed matrix cannot pass."""
    identity = np.eye(num_classes)
    rates = rate * np.linspace(1, 0.5, num_classes)[:, None]
    wrong = 0.8 * np.roll(identity, 1, axis=1) + 0.2 * (1 - identity) / (num_classes - 1)
    return (1 - rates) * identity + rates * wrong


def draw(rng, probs):
    return (rng.random((len(probs), 1)) > probs.cumsum(axis=1)[:, :-1]).sum(axis=1)


def plant(num_rows=2000, num_classes=5, temperature=2.0, seed=0, spread=4.0, transition=None):
    """Logits that `temperature` calibrates, with labels seen through a transition matrix."""
    rng = np.random.default_rng(seed)
    true_logits = rng.normal(0, spread, (num_rows, num_classes))
    probs = special.softmax(true_logits, axis=1)
    transition = skewed_transition(num_classes) if transition is None else transition
    clean = draw(rng, probs)
    logits = (temperature * true_logits).astype(np.float32)
    return Planted(
        logits, draw(rng, transition[clean]), clean, transition, np.log(probs @ transition)
    )


def nll(logits, labels, temperature=1.0, transition=None):
    log_probs = special.log_softmax(np.asarray(logits, float) / temperature, axis=1)
    transition = np.eye(log_probs.shape[1]) if transition is None else np.asarray(transition, float)
    with np.errstate(divide="ignore"):
        return -special.logsumexp(log_probs + np.log(transition.T[labels]), axis=1).mean()


def best_temperature(logits, labels, transition=None):
    def loss(temperature):
        return nll(logits, labels, temperature, transition)

    grid = np.geomspace(0.1, 100, 120)
    best = np.argmin([loss(temperature) for temperature in grid])
    bracket = grid[max(best - 1, 0)], grid[min(best + 1, len(grid) - 1)]
    return optimize.minimize_scalar(loss, bounds=bracket, options={"xatol": 1e-9}).x


def anchor_transition(logits, percentile, num_anchors=10):
    probs = special.softmax(np.asarray(logits, float), axis=1)
    index = math.ceil(Fraction(str(percentile)) * (len(probs) - 1) / 100)
    rows = []
    for column in probs.T:
        below = np.flatnonzero(column < np.sort(column)[index])
        rows.append(probs[below[np.argsort(-column[below])[:num_anchors]]].mean(axis=0))
    return np.array(rows)


def binned_error(scores, targets, edges):
    edges = [-np.inf, *edges, np.inf]
    members = [(low < scores) & (scores <= high) for low, high in itertools.pairwise(edges)]
    return sum(m.mean() * abs(scores[m].mean() - targets[m].mean()) for m in members if m.any())


def metrics(probs, labels, num_bins=15):
    probs = np.asarray(probs, float)
    num_rows, num_classes = probs.shape
    confidence, correct = probs.max(axis=1), probs.argmax(axis=1) == labels
    even = np.arange(1, num_bins) / num_bins
    adaptive = np.interp(
        np.arange(1, num_bins) * num_rows / num_bins, np.arange(num_rows), np.sort(confidence)
    )
    classwise = [binned_error(probs[:, k], labels == k, even) for k in range(num_classes)]
    return {
        "accuracy": correct.mean(),
        "ece": binned_error(confidence, correct, even),
        "adaptive_ece": binned_error(confidence, correct, adaptive),
        "classwise_ece": np.mean(classwise),
        "nll": -np.log(probs[np.arange(num_rows), labels]).mean(),
        "brier": np.square(probs - np.eye(num_classes)[labels]).sum(axis=1).mean(),
    }
