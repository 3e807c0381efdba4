"""Losses that compare the prediction with a fixed target distribution."""

import dataclasses
from typing import Any

import jax
import optax

from transts_jax.training.losses.base import Labels, Logits, Loss, PerRow


def cross_entropy(logits: Logits, labels: Labels) -> PerRow:
    """Returns `-log q`, where q is the probability of the label."""
    # Without the shift, optax subtracts two large numbers and loses a small loss to rounding.
    return optax.softmax_cross_entropy_with_integer_labels(
        logits - jax.lax.stop_gradient(logits.max(axis=1, keepdims=True)), labels
    )


@dataclasses.dataclass(frozen=True)
class CrossEntropy(Loss):
    """The negative log-probability of the label."""

    summed = True

    def __call__(self, logits: Logits, labels: Labels, state: Any) -> PerRow:
        return cross_entropy(logits, labels)


@dataclasses.dataclass(frozen=True)
class LabelSmoothing(Loss):
    """Cross-entropy against a softened label (Szegedy et al., 2016).

    Attributes:
        smoothing: The share of the target spread over all K classes, the label's included.
    """

    smoothing: float = 0.05

    def __post_init__(self) -> None:
        self._check_option("smoothing", high=1)

    def __call__(self, logits: Logits, labels: Labels, state: Any) -> PerRow:
        targets = optax.smooth_labels(jax.nn.one_hot(labels, logits.shape[1]), self.smoothing)
        return optax.softmax_cross_entropy(logits, targets)


@dataclasses.dataclass(frozen=True)
class Brier(Loss):
    """The squared error of the probabilities, summed over classes (Brier, 1950)."""

    def __call__(self, logits: Logits, labels: Labels, state: Any) -> PerRow:
        targets = jax.nn.one_hot(labels, logits.shape[1])
        return optax.squared_error(jax.nn.softmax(logits), targets).sum(axis=1)
