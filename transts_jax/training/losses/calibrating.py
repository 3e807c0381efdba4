"""Losses that aim at a calibrated network: the focal family, MMCE, and margins on the logits.

Throughout, q is the probability that the network gives to the label.
"""

import dataclasses
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from transts_jax.core.binning import NUM_BINS, bin_sums, bins_between, equal_mass_edges
from transts_jax.options import between, one_of
from transts_jax.training.losses.base import Labels, Logits, Loss, PerRow, cross_entropy
from transts_jax.training.options import NonNegative

_SMALLEST_BASE = 1e-12


def _not_zero(reason: str) -> Callable[[str, float], float]:
    def check(name: str, value: float) -> float:
        if value == 0:
            raise ValueError(f"{name} must not be 0, because {reason}.")
        return value

    return check


def _focal_factor(base: PerRow, gamma: ArrayLike) -> PerRow:
    """Returns `base ** gamma`, with a finite derivative at a base of 0 even if `gamma < 1`."""
    return jnp.maximum(base, _SMALLEST_BASE) ** gamma


@dataclasses.dataclass(frozen=True)
class Focal(Loss):
    """`-(1 - q)^gamma log q` (Lin et al., 2017). The default is Mukhoti et al.'s FL-3."""

    summed = True
    gamma: NonNegative = 3.0

    def __call__(self, logits: Logits, labels: Labels, state: Any) -> PerRow:
        nll = cross_entropy(logits, labels)
        return _focal_factor(-jnp.expm1(-nll), self.gamma) * nll


@dataclasses.dataclass(frozen=True)
class FLSD53(Loss):
    """Focal loss with a gamma of 5 where q < 0.2, and of 3 elsewhere (Mukhoti et al., 2020)."""

    summed = True

    def __call__(self, logits: Logits, labels: Labels, state: Any) -> PerRow:
        nll = cross_entropy(logits, labels)
        gamma = jnp.where(nll > jnp.log(5.0), 5.0, 3.0)
        return _focal_factor(-jnp.expm1(-nll), gamma) * nll


@dataclasses.dataclass(frozen=True)
class DualFocal(Loss):
    """`-(1 - q + r)^gamma log q` (Tao et al., 2023).

    r is the largest probability strictly below q, or 0. It is the best wrong class only when the
    label is the top class. The default gamma is the paper's for ResNet-50.
    """

    summed = True
    gamma: NonNegative = 5.0

    def __call__(self, logits: Logits, labels: Labels, state: Any) -> PerRow:
        nll = cross_entropy(logits, labels)
        below = logits < jnp.take_along_axis(logits, labels[:, None], axis=1)
        next_below = jnp.where(below, jax.nn.softmax(logits), 0).max(axis=1)
        return _focal_factor(next_below - jnp.expm1(-nll), self.gamma) * nll


_GAMMA_LIMITS = (-2.0, 20.0)
# Updates multiply gamma, so it could never cross 0 without jumping from here.
_SWITCH_AT = 0.2


class AdaFocalState(NamedTuple):
    """The inner edges of the bins, and each bin's gamma."""

    edges: Float[Array, " edges"]
    gammas: Float[Array, " bins"]


@dataclasses.dataclass(frozen=True)
class AdaFocal(Loss):
    """`-(1 - sign(gamma) q)^|gamma| log q`, with a gamma for each bin of q (Ghosh et al., 2022).

    After each epoch, gamma rises in the equal-mass bins where the validation split is
    over-confident and falls in the others. Noisy validation labels look like over-confidence.
    Bin edges are validation confidences; the authors' code interpolates between two of them.

    Attributes:
        gamma: The first value in every bin. A negative one gives the inverse focal loss.
    """

    summed = True
    gamma: Annotated[float, between(*_GAMMA_LIMITS), _not_zero("updates multiply it")] = 1.0

    def init(self, num_classes: int) -> AdaFocalState:
        edges = jnp.arange(1, NUM_BINS, dtype=jnp.float32) / NUM_BINS
        return AdaFocalState(edges, jnp.full(NUM_BINS, self.gamma, jnp.float32))

    def __call__(self, logits: Logits, labels: Labels, state: AdaFocalState) -> PerRow:
        nll = cross_entropy(logits, labels)
        label_probs = jnp.exp(-nll)
        # As in the authors' code, these bins are closed on the left, unlike the validation bins.
        gamma = jnp.take(state.gammas, jnp.searchsorted(state.edges, label_probs, side="right"))
        base = jnp.where(gamma > 0, -jnp.expm1(-nll), 1 + label_probs)
        return _focal_factor(base, jnp.abs(gamma)) * nll

    def end_epoch(
        self, state: AdaFocalState, val_logits: Logits, val_labels: Labels, epoch: ArrayLike
    ) -> AdaFocalState:
        confidences = jax.nn.softmax(val_logits.astype(jnp.float32)).max(axis=1)
        correct = (val_logits.argmax(axis=1) == val_labels).astype(jnp.float32)
        ones = jnp.ones_like(confidences)
        edges = equal_mass_edges(confidences, ones, NUM_BINS)
        bins = bins_between(confidences, edges)
        counts = jnp.maximum(bin_sums(bins, ones, NUM_BINS), 1)
        overconfidence = bin_sums(bins, confidences - correct, NUM_BINS) / counts
        signs = jnp.sign(state.gammas)
        gammas = state.gammas * jnp.exp(signs * overconfidence)
        gammas = jnp.where(jnp.abs(gammas) < _SWITCH_AT, -_SWITCH_AT * signs, gammas)
        return AdaFocalState(edges, jnp.clip(gammas, *_GAMMA_LIMITS))


_KERNEL_WIDTH = 0.4
# Keeps the derivative of the root finite where the error is 0.
_ROOT_OFFSET = 1e-10
_GROUP_SIZE_POWERS = {"released": 2, "defined": 1}


@dataclasses.dataclass(frozen=True)
class MMCE(Loss):
    """Cross-entropy plus the weighted maximum mean calibration error (Kumar et al., 2018).

    The penalty belongs to the batch, so every row gets it. It is 0 unless the batch has both right
    and wrong predictions.

    Attributes:
        weight: Of the penalty.
        form: "defined" divides a row's error by the size of its group, the right or the wrong
            predictions. "released" divides by that size twice, as does the code behind the
            published CIFAR results, which makes the penalty far weaker.
    """

    summed = True
    weight: NonNegative = 2.0
    form: Annotated[str, one_of(*_GROUP_SIZE_POWERS)] = "released"

    def __call__(self, logits: Logits, labels: Labels, state: Any) -> PerRow:
        confidences = jax.nn.softmax(logits).max(axis=1)
        correct = logits.argmax(axis=1) == labels
        group_sizes = jnp.where(correct, correct.sum(), (~correct).sum()).astype(jnp.float32)
        errors = (correct - confidences) / group_sizes ** _GROUP_SIZE_POWERS[self.form]
        kernel = jnp.exp(-jnp.abs(confidences[:, None] - confidences[None]) / _KERNEL_WIDTH)
        squared = jnp.sum(errors[:, None] * kernel * errors[None])
        # The terms cancel on a calibrated batch, where rounding can leave a negative sum.
        penalty = jnp.sqrt(jnp.maximum(squared, 0) + _ROOT_OFFSET)
        mixed = correct.any() & ~correct.all()
        return cross_entropy(logits, labels) + self.weight * jnp.where(mixed, penalty, 0)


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

    weight: NonNegative = 0.1
    margin: NonNegative = 10.0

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

    margin: Annotated[float, between(0), _not_zero("gaps are divided by it")] = 10.0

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
