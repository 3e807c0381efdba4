"""Cross-entropy with a penalty on logits that fall more than a margin below the largest."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from transts_jax.training.losses.base import Labels, Logits, Loss, PerRow
from transts_jax.training.losses.classic import cross_entropy

_MULTIPLIER_LIMITS = (1e-6, 1e6)
_STIFFEN_EVERY = 10
_STIFFEN_BY = 1.2
_MAX_STIFFNESS = 10.0
# A class is stiffened unless its violation has fallen to this share of the previous epoch's.
_EXPECTED_FALL = 0.9


def _beyond_margin(logits: Logits, margin: float) -> Float[Array, "n k"]:
    return logits.max(axis=1, keepdims=True) - logits - margin


@dataclasses.dataclass(frozen=True)
class MbLS(Loss):
    """Margin-based label smoothing (Liu et al., 2022), with the defaults of the authors' code.

    Attributes:
        weight: Of the penalty, which is the mean over classes of the gap beyond the margin.
        margin: How far below the largest logit another may lie at no cost.
    """

    weight: float = 0.1
    margin: float = 10.0

    def __post_init__(self) -> None:
        self._check_option("weight")
        self._check_option("margin")

    def __call__(self, logits: Logits, labels: Labels, state: Any) -> PerRow:
        penalty = jax.nn.relu(_beyond_margin(logits, self.margin)).mean(axis=1)
        return cross_entropy(logits, labels) + self.weight * penalty


class CALSState(NamedTuple):
    """For each class: the paper's lambda and rho, and the last mean violation on validation."""

    multipliers: Float[Array, " k"]
    stiffness: Float[Array, " k"]
    violations: Float[Array, " k"]


@dataclasses.dataclass(frozen=True)
class CALS(Loss):
    """Class-adaptive label smoothing (Liu et al., 2023).

    An augmented Lagrangian sets each class's weight from the validation logits, and reads no
    validation labels. Its PHR penalty is negative where a gap is within the margin.

    Attributes:
        margin: How far below the largest logit another may lie. Violations are relative to it.
    """

    margin: float = 10.0

    def __post_init__(self) -> None:
        self._check_option("margin")
        if self.margin == 0:
            raise ValueError("The margin of CALS must not be 0, because gaps are divided by it.")

    def init(self, num_classes: int) -> CALSState:
        ones = jnp.ones(num_classes, jnp.float32)
        return CALSState(_MULTIPLIER_LIMITS[0] * ones, ones, jnp.zeros_like(ones))

    def __call__(self, logits: Logits, labels: Labels, state: CALSState) -> PerRow:
        multipliers, stiffness = state.multipliers[None], state.stiffness[None]
        # The paper's (max(0, lambda + rho h)² − lambda²) / (2 rho), without its cancellation.
        violations = jnp.maximum(self._violations(logits), -multipliers / stiffness)
        penalty = violations * (multipliers + stiffness * violations / 2)
        return cross_entropy(logits, labels) + penalty.mean(axis=1)

    def end_epoch(
        self, state: CALSState, val_logits: Logits, val_labels: Labels, epoch: ArrayLike
    ) -> CALSState:
        violations = self._violations(val_logits.astype(jnp.float32))
        slopes = state.multipliers[None] + state.stiffness[None] * violations
        multipliers = jnp.clip(slopes, *_MULTIPLIER_LIMITS).mean(axis=0)
        mean_violations = violations.mean(axis=0)
        stalled = mean_violations > _EXPECTED_FALL * jnp.maximum(state.violations, 0)
        due = (jnp.asarray(epoch) + 1) % _STIFFEN_EVERY == 0
        stiffer = jnp.minimum(_STIFFEN_BY * state.stiffness, _MAX_STIFFNESS)
        stiffness = jnp.where(due & stalled, stiffer, state.stiffness)
        return CALSState(multipliers, stiffness, mean_violations)

    def _violations(self, logits: Logits) -> Float[Array, "n k"]:
        return _beyond_margin(logits, self.margin) / self.margin
