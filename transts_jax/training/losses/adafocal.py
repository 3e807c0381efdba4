"""Focal loss whose exponents follow the calibration error on the validation split."""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from transts_jax.core.binning import NUM_BINS, bin_sums, bins_between, equal_mass_edges
from transts_jax.training.losses.base import Labels, Logits, Loss, PerRow
from transts_jax.training.losses.classic import cross_entropy
from transts_jax.training.losses.focal import focal_factor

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
    gamma: float = 1.0

    def __post_init__(self) -> None:
        self._check_option("gamma", *_GAMMA_LIMITS)
        if self.gamma == 0:
            raise ValueError("The gamma of AdaFocal must not be 0, because updates multiply it.")

    def init(self, num_classes: int) -> AdaFocalState:
        edges = jnp.arange(1, NUM_BINS, dtype=jnp.float32) / NUM_BINS
        return AdaFocalState(edges, jnp.full(NUM_BINS, self.gamma, jnp.float32))

    def __call__(self, logits: Logits, labels: Labels, state: AdaFocalState) -> PerRow:
        nll = cross_entropy(logits, labels)
        label_probs = jnp.exp(-nll)
        # As in the authors' code, these bins are closed on the left, unlike the validation bins.
        gamma = jnp.take(state.gammas, jnp.searchsorted(state.edges, label_probs, side="right"))
        base = jnp.where(gamma > 0, -jnp.expm1(-nll), 1 + label_probs)
        return focal_factor(base, jnp.abs(gamma)) * nll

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
