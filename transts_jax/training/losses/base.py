"""What a loss supplies to a training method, the classic losses, and terms that others reuse."""

import abc
import dataclasses
import math
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, ArrayLike, Float, Int

from transts_jax.training.options import CheckedOptions, Share

Logits = Float[Array, "n k"]
Labels = Int[Array, " n"]
PerRow = Float[Array, " n"]


@dataclasses.dataclass(frozen=True)
class Loss(CheckedOptions, abc.ABC):
    """A training loss. Its fields are its options, its methods are pure, and its state is a pytree.

    Attributes:
        summed: Whether the published recipe sums the loss over the batch, instead of averaging.
    """

    summed: ClassVar[bool] = False
    _config_section = "loss"

    def init(self, num_classes: int) -> Any:
        """Returns the first state."""
        return ()

    @abc.abstractmethod
    def __call__(self, logits: Logits, labels: Labels, state: Any) -> PerRow:
        """Returns a value for each row of the whole batch. Their mean is the loss."""

    def end_epoch(
        self, state: Any, val_logits: Logits, val_labels: Labels, epoch: ArrayLike
    ) -> Any:
        """Returns the state that follows `epoch`, which counts from 0 and may be traced."""
        return state


def cross_entropy(logits: Logits, labels: Labels) -> PerRow:
    """Returns `-log q`, where q is the probability of the label."""
    # Without the shift, optax subtracts two large numbers and loses a small loss to rounding.
    return optax.softmax_cross_entropy_with_integer_labels(
        logits - jax.lax.stop_gradient(logits.max(axis=1, keepdims=True)), labels
    )


def entropy(logits: Logits) -> PerRow:
    """The entropy of each row's probabilities."""
    log_probs = jax.nn.log_softmax(logits)
    return -jnp.sum(jnp.exp(log_probs) * log_probs, axis=1)


def prior_divergence(logits: Logits) -> Array:
    """The KL divergence from the uniform distribution to the batch's mean probabilities."""
    num_rows, num_classes = logits.shape
    log_totals = jax.nn.logsumexp(jax.nn.log_softmax(logits), axis=0)
    return math.log(num_rows / num_classes) - log_totals.mean()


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

    smoothing: Share = 0.05

    def __call__(self, logits: Logits, labels: Labels, state: Any) -> PerRow:
        targets = optax.smooth_labels(jax.nn.one_hot(labels, logits.shape[1]), self.smoothing)
        return optax.softmax_cross_entropy(logits, targets)


@dataclasses.dataclass(frozen=True)
class Brier(Loss):
    """The squared error of the probabilities, summed over classes (Brier, 1950)."""

    def __call__(self, logits: Logits, labels: Labels, state: Any) -> PerRow:
        targets = jax.nn.one_hot(labels, logits.shape[1])
        return optax.squared_error(jax.nn.softmax(logits), targets).sum(axis=1)
