"""CORES² (Cheng et al., 2021): a reward for confidence, and a sieve that drops unlikely labels."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from transts_jax.training.losses.classic import cross_entropy
from transts_jax.training.methods.standard import OneNetwork
from transts_jax.training.network import NetworkState, whole_batch
from transts_jax.training.trainer import Batch, EpochEnd

# It bounds the loss from below, so an exact logarithm will not do.
_FLOOR = 1e-8


class CoresState(NamedTuple):
    """The shares of the labels among the rows kept in the last epoch, and this epoch's counts."""

    network: NetworkState
    label_shares: Any
    counts: Any


def _surprise(logits: Array) -> Array:
    return -jnp.log(jax.nn.softmax(logits) + _FLOOR)


def passes_sieve(logits: Array, labels: Array) -> Array:
    """Whether the label is no more surprising than the average class."""
    return cross_entropy(logits, labels) <= _surprise(logits).mean(axis=1)


@dataclasses.dataclass(frozen=True, eq=False)
class Cores2(OneNetwork):
    """The first phase of the paper, without its consistency training.

    Attributes:
        warmup: The share of the run before the reward starts.
        ramp: The share after it over which `confidence_weight`, the paper's β, is reached. The
            sieve starts two thirds of the way through.
    """

    warmup: float = 0.1
    ramp: float = 0.3
    confidence_weight: float = 2.0

    @property
    def plain_epochs(self) -> int:
        return self.epochs_in(self.warmup) + 1

    def init(self, key: Array, images: Array, labels: Any) -> CoresState:
        shares = np.bincount(labels, minlength=self.num_classes).astype(np.float32) / len(labels)
        return CoresState(
            self.network.init(key, images), shares, np.zeros(self.num_classes, np.int32)
        )

    def step(
        self, state: CoresState, batch: Batch, key: Array
    ) -> tuple[CoresState, dict[str, Array]]:
        labels = whole_batch(batch.labels)
        risen = (batch.epoch - self.epochs_in(self.warmup)) / max(self.epochs_in(self.ramp) - 1, 1)
        weight = self.confidence_weight * jnp.clip(risen, 0, 1)
        sieving = batch.epoch > self.epochs_in(self.warmup + 2 * self.ramp / 3)

        def loss(logits: Array) -> Array:
            kept = passes_sieve(logits, labels) | ~sieving
            expected = jnp.sum(state.label_shares[None] * _surprise(logits), axis=1)
            total = jnp.sum(cross_entropy(logits, labels) - weight * expected, where=kept)
            # The paper divides the learning rate of plain SGD by this instead.
            return total / jnp.maximum(kept.sum(), 1) / (1 + weight)

        network, value, logits = self.network.update(state.network, batch.images, key, loss)
        kept = passes_sieve(logits, labels) | ~sieving
        counts = state.counts.at[labels].add(kept.astype(jnp.int32))
        return CoresState(network, state.label_shares, counts), {"loss": value, "kept": kept.mean()}

    def end_epoch(self, state: CoresState, ended: EpochEnd) -> CoresState:
        total = state.counts.sum()
        shares = (state.counts / total).astype(np.float32) if total else state.label_shares
        return CoresState(state.network, shares, np.zeros_like(state.counts))
