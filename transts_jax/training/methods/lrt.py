"""Label correction by a likelihood-ratio test (Zheng et al., 2020), also called AdaCorr."""

import dataclasses
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array

from transts_jax.inputs.checks import Floats, Ints
from transts_jax.training.losses.classic import cross_entropy
from transts_jax.training.methods.history import empty_history, mean_prediction, record
from transts_jax.training.methods.standard import OneNetwork
from transts_jax.training.network import NetworkState, whole_batch
from transts_jax.training.trainer import Batch, EpochEnd

# The published run has 180 epochs, and its threshold rises by 0.02 in each.
_PUBLISHED_EPOCHS, _RISE = 180, 0.02
_REMEMBERED_AT, _RETROACTIVE_WEIGHT = (25 / 180, 65 / 180), 0.9


class LRTState(NamedTuple):
    """`labels` are the current ones, and `remembered` those of an earlier epoch."""

    network: NetworkState
    labels: Any
    remembered: Any
    history: Any


def corrected_labels(probs: Floats, labels: Ints, threshold: float) -> Ints:
    """Gives a row its top class where that is over `threshold` times as likely as its label."""
    changed = probs.max(axis=1) / threshold > probs[np.arange(len(labels)), labels]
    return np.where(changed, probs.argmax(axis=1), labels).astype(np.int32)


@dataclasses.dataclass(frozen=True, eq=False)
class LRT(OneNetwork):
    """Corrects labels after each epoch that follows the warm-up. Corrections persist.

    Attributes:
        warmup, history: Shares of the run: before any correction, and of predictions to average.
        ratio_threshold: The first threshold of the test.
    """

    warmup: float = 30 / 180
    history: float = 10 / 180
    ratio_threshold: float = 1.2

    def init(self, key: Array, images: Array, labels: Any) -> LRTState:
        history = empty_history(self.epochs_in(self.history), len(labels), self.num_classes)
        return LRTState(self.network.init(key, images), labels, labels, history)

    def step(self, state: LRTState, batch: Batch, key: Array) -> tuple[LRTState, dict[str, Array]]:
        rows = whole_batch(batch.indices)
        weight = _RETROACTIVE_WEIGHT * (batch.epoch >= self.epochs_in(_REMEMBERED_AT[0]))

        def loss(logits: Array) -> Array:
            now, earlier = (
                cross_entropy(logits, x[rows]) for x in (state.labels, state.remembered)
            )
            return (now + weight * earlier).mean()

        network, value, logits = self.network.update(state.network, batch.images, key, loss)
        history = record(state.history, batch.epoch, rows, logits)
        return state._replace(network=network, history=history), {"loss": value}

    def end_epoch(self, state: LRTState, ended: EpochEnd) -> LRTState:
        done = ended.epoch + 1
        if (since := done - self.epochs_in(self.warmup)) > 0:
            threshold = self.ratio_threshold + _RISE * since * _PUBLISHED_EPOCHS / self.epochs
            probs = mean_prediction(state.history, jax.nn.one_hot(state.labels, self.num_classes))
            state = state._replace(
                labels=corrected_labels(np.asarray(probs), state.labels, threshold)
            )
        if done in map(self.epochs_in, _REMEMBERED_AT):
            state = state._replace(remembered=state.labels)
        return state
