"""Ordinary training, which takes the labels as they come."""

import dataclasses

import optax
from jaxtyping import Array

from transts_jax.models import Outputs
from transts_jax.training.network import Network, NetworkState, whole_batch
from transts_jax.training.trainer import Batch, Trainer


@dataclasses.dataclass(frozen=True)
class Standard(Trainer):
    """One network that minimises cross-entropy."""

    network: Network

    def init(self, key: Array, images: Array) -> NetworkState:
        return self.network.init(key, images)

    def step(
        self, state: NetworkState, batch: Batch, key: Array
    ) -> tuple[NetworkState, dict[str, Array]]:
        labels = whole_batch(batch.labels)

        def loss(logits: Array) -> Array:
            return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()

        state, value = self.network.update(state, batch.images, key, loss)
        return state, {"loss": value}

    def predict(self, state: NetworkState, images: Array) -> Outputs:
        return self.network.predict(state, images)
