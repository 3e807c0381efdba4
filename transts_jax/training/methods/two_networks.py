"""What the methods with two networks share."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array

from transts_jax.training.network import NetworkState
from transts_jax.training.stages import Stage


class PairOutputs(NamedTuple):
    """The mean of the two networks' logits, the first one's embedding, and the logits of each."""

    logits: Array
    embedding: Array
    each: Array


class PairState(NamedTuple):
    networks: tuple[NetworkState, ...]


@dataclasses.dataclass(frozen=True, eq=False)
class TwoNetworks(Stage):
    """Its state has a field `networks`. A sum of their logits would halve the temperature."""

    def init(self, key: Array, images: Array, labels: Any) -> Any:
        return PairState(tuple(self.network.init(x, images) for x in jax.random.split(key)))

    def predict(self, state: Any, images: Array) -> Any:
        outputs = [self.network.predict(network, images) for network in state.networks]
        each = jnp.stack([x.logits for x in outputs], axis=1)
        return PairOutputs(each.mean(axis=1), outputs[0].embedding, each)

    def forward(self, networks: Any, images: Array, key: Array) -> tuple[list[Array], list[Any]]:
        """Each network's logits for the whole batch in training mode, and its new statistics."""
        keys = jax.random.split(key)
        found = [self.network.forward(x, images, keys[i]) for i, x in enumerate(networks)]
        return [outputs.logits for outputs, _ in found], [batch_stats for _, batch_stats in found]
