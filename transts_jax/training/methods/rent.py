"""RENT (Bae et al., 2024): each batch is drawn again, by the importance of its rows."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array
from scipy.special import softmax

from transts_jax.inputs.checks import Floats, Ints
from transts_jax.training.losses.classic import cross_entropy
from transts_jax.training.methods.forward import FixedState
from transts_jax.training.methods.through_transition import ThroughTransition, importance
from transts_jax.training.network import whole_batch
from transts_jax.training.trainer import Batch, EpochEnd

_ANCHOR_RANK = 0.03


def labelled_anchors(probs: Floats, labels: Ints) -> Floats:
    """Row i is from the example 3% down the ranking by class i, among those labelled i."""
    transition = np.eye(probs.shape[1], dtype=np.float32)
    for label in np.unique(labels):
        rows = probs[labels == label]
        transition[label] = rows[
            np.argsort(-rows[:, label], kind="stable")[int(_ANCHOR_RANK * len(rows))]
        ]
    return transition


def resampled_shares(key: Array, weights: Array) -> Array:
    """Each row's share of as many draws as there are rows. Weights of all 0 count as equal."""
    chances = jnp.where(weights.sum() > 0, weights, 1)
    drawn = jax.random.choice(key, len(weights), weights.shape, p=chances / chances.sum())
    return jnp.bincount(drawn, length=len(weights)) / len(weights)


@dataclasses.dataclass(frozen=True, eq=False)
class RENT(ThroughTransition):
    """Cross-entropy for the share `warmup` of the run, to find the matrix, then resampling."""

    warmup: float = 10 / 200

    @property
    def plain_epochs(self) -> int:
        return max(self.epochs_in(self.warmup), 1)

    def init(self, key: Array, images: Array, labels: Any) -> FixedState:
        return FixedState(self.network.init(key, images), jnp.eye(self.num_classes))

    def end_epoch(self, state: FixedState, ended: EpochEnd) -> FixedState:
        if ended.epoch + 1 != self.plain_epochs:
            return state
        probs = softmax(ended.on_train(state, ("logits",))["logits"], axis=1)
        return state._replace(transition=labelled_anchors(probs, ended.train_labels))

    def step(
        self, state: FixedState, batch: Batch, key: Array
    ) -> tuple[FixedState, dict[str, Array]]:
        labels, (dropout_key, draw_key) = whole_batch(batch.labels), jax.random.split(key)

        def loss(logits: Array) -> Array:
            weights = importance(lax.stop_gradient(logits), labels, state.transition)
            shares = resampled_shares(draw_key, weights)
            shares = jnp.where(batch.epoch < self.plain_epochs, 1 / len(labels), shares)
            return jnp.sum(shares * cross_entropy(logits, labels))

        network, value, _ = self.network.update(state.network, batch.images, dropout_key, loss)
        return state._replace(network=network), {"loss": value}
