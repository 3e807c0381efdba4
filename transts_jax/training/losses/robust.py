"""Losses that limit what one wrong label can cost."""

import dataclasses
import math
from typing import Annotated, Any

import jax.numpy as jnp

from transts_jax.options import between
from transts_jax.training.losses.base import Labels, Logits, Loss, PerRow, cross_entropy
from transts_jax.training.options import NonNegative, Share

# What the reversed cross-entropy takes for the logarithm of 0.
_LOG_ZERO = math.log(1e-4)


@dataclasses.dataclass(frozen=True)
class SCE(Loss):
    """Symmetric cross-entropy (Wang et al., 2019).

    Attributes:
        weight, reverse_weight: Of cross-entropy, and of the same with its arguments swapped.
    """

    weight: NonNegative = 0.1
    reverse_weight: NonNegative = 1.0

    def __call__(self, logits: Logits, labels: Labels, state: Any) -> PerRow:
        plain = cross_entropy(logits, labels)
        return self.weight * plain + self.reverse_weight * _LOG_ZERO * jnp.expm1(-plain)


@dataclasses.dataclass(frozen=True)
class GCE(Loss):
    """Generalised cross-entropy (Zhang and Sabuncu, 2018).

    Attributes:
        power: The paper's q. 0 gives cross-entropy, and 1 the absolute error.
    """

    power: Share = 0.7

    def __call__(self, logits: Logits, labels: Labels, state: Any) -> PerRow:
        plain = cross_entropy(logits, labels)
        return -jnp.expm1(-self.power * plain) / self.power if self.power else plain


@dataclasses.dataclass(frozen=True)
class LogitClip(Loss):
    """Cross-entropy of logits whose norm is limited (Wei et al., 2023).

    Attributes:
        threshold: The paper's τ: rows of a larger norm are scaled.
        norm: What they are scaled to. None is the threshold; the authors' code takes its inverse.
    """

    threshold: Annotated[float, between(1e-6)] = 1.0
    norm: Annotated[float, between(1e-6)] | None = None

    def clip(self, logits: Logits) -> Logits:
        # Inside the root, the constant keeps the gradient finite at 0.
        norms = jnp.sqrt(jnp.sum(logits**2, axis=1, keepdims=True) + 1e-14)
        return jnp.where(
            norms > self.threshold, (self.norm or self.threshold) * logits / norms, logits
        )

    def __call__(self, logits: Logits, labels: Labels, state: Any) -> PerRow:
        return cross_entropy(self.clip(logits), labels)
