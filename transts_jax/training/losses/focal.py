"""Cross-entropy, weighted down where the label's probability q is already high."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import ArrayLike

from transts_jax.training.losses.base import Labels, Logits, Loss, PerRow
from transts_jax.training.losses.classic import cross_entropy

_SMALLEST_BASE = 1e-12


def focal_factor(base: PerRow, gamma: ArrayLike) -> PerRow:
    """Returns `base ** gamma`, with a finite derivative at a base of 0 even if `gamma < 1`."""
    return jnp.maximum(base, _SMALLEST_BASE) ** gamma


@dataclasses.dataclass(frozen=True)
class Focal(Loss):
    """`-(1 - q)^gamma log q` (Lin et al., 2017). The default is Mukhoti et al.'s FL-3."""

    summed = True
    gamma: float = 3.0

    def __post_init__(self) -> None:
        self._check_option("gamma")

    def __call__(self, logits: Logits, labels: Labels, state: Any) -> PerRow:
        nll = cross_entropy(logits, labels)
        return focal_factor(-jnp.expm1(-nll), self.gamma) * nll


@dataclasses.dataclass(frozen=True)
class FLSD53(Loss):
    """Focal loss with a gamma of 5 where q < 0.2, and of 3 elsewhere (Mukhoti et al., 2020)."""

    summed = True

    def __call__(self, logits: Logits, labels: Labels, state: Any) -> PerRow:
        nll = cross_entropy(logits, labels)
        gamma = jnp.where(nll > jnp.log(5.0), 5.0, 3.0)
        return focal_factor(-jnp.expm1(-nll), gamma) * nll


@dataclasses.dataclass(frozen=True)
class DualFocal(Loss):
    """`-(1 - q + r)^gamma log q` (Tao et al., 2023).

    r is the largest probability strictly below q, or 0. It is the best wrong class only when the
    label is the top class. The default gamma is the paper's for ResNet-50.
    """

    summed = True
    gamma: float = 5.0

    def __post_init__(self) -> None:
        self._check_option("gamma")

    def __call__(self, logits: Logits, labels: Labels, state: Any) -> PerRow:
        nll = cross_entropy(logits, labels)
        below = logits < jnp.take_along_axis(logits, labels[:, None], axis=1)
        next_below = jnp.where(below, jax.nn.softmax(logits), 0).max(axis=1)
        return focal_factor(next_below - jnp.expm1(-nll), self.gamma) * nll
