"""Ordinary training, which takes the labels as they come."""

import dataclasses
import functools
from typing import Any, NamedTuple

import jax
from jaxtyping import Array

from transts_jax.models import Outputs
from transts_jax.training.losses import Loss
from transts_jax.training.network import Network, NetworkState, whole_batch
from transts_jax.training.trainer import Batch, EpochEnd, Trainer


class StandardState(NamedTuple):
    """A network, and whatever its loss adapts between epochs."""

    network: NetworkState
    loss: Any


@dataclasses.dataclass(frozen=True)
class Standard(Trainer):
    """One network that minimises a loss."""

    network: Network
    loss: Loss

    def init(self, key: Array, images: Array) -> StandardState:
        loss_state = self.loss.init(self.network.model.num_classes)
        return StandardState(self.network.init(key, images), loss_state)

    def step(
        self, state: StandardState, batch: Batch, key: Array
    ) -> tuple[StandardState, dict[str, Array]]:
        labels = whole_batch(batch.labels)

        def loss(logits: Array) -> Array:
            return self.loss(logits, labels, state.loss).mean()

        network, value = self.network.update(state.network, batch.images, key, loss)
        return state._replace(network=network), {"loss": value}

    def predict(self, state: StandardState, images: Array) -> Outputs:
        return self.network.predict(state.network, images)

    def end_epoch(self, state: StandardState, ended: EpochEnd) -> StandardState:
        return state._replace(loss=jax.device_get(_adapt(self.loss, state.loss, *ended)))


@functools.partial(jax.jit, static_argnums=0)
def _adapt(loss: Loss, state: Any, epoch: Array, logits: Array, labels: Array) -> Any:
    return loss.end_epoch(state, logits, labels, epoch)
