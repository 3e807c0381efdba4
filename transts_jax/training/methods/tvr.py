"""Total variation regularisation (Zhang, Niu and Sugiyama, 2021), in its Dirichlet form."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array

from transts_jax.training.methods.through_transition import (
    ThroughTransition,
    forward_loss,
    normalised,
)
from transts_jax.training.network import NetworkState, whole_batch
from transts_jax.training.trainer import Batch

_DECAY, _STEP, _LEAST_COUNT = 0.999, 0.01, 1e-6


class TVRState(NamedTuple):
    """`counts` is a decaying tally of predicted classes against labels."""

    network: NetworkState
    counts: Array


def total_variation(first: Array, second: Array) -> Array:
    """The mean distance between pairs of distributions, from 0 to 1."""
    return jnp.abs(first - second).sum(axis=1).mean() / 2


@dataclasses.dataclass(frozen=True, eq=False)
class TVR(ThroughTransition):
    """Trains through a matrix drawn from the tally, and pushes the predictions of a batch apart.

    Attributes:
        variation_weight: The paper's γ.
        concentration: The tally's first diagonal. The paper has this for MNIST, and 100 for CIFAR.
    """

    variation_weight: float = 0.1
    concentration: float = 10.0

    def init(self, key: Array, images: Array, labels: Any) -> TVRState:
        return TVRState(
            self.network.init(key, images), self.concentration * jnp.eye(self.num_classes)
        )

    def learned_transition(self, state: TVRState) -> Array:
        return normalised(state.counts + _LEAST_COUNT)

    def step(self, state: TVRState, batch: Batch, key: Array) -> tuple[TVRState, dict[str, Array]]:
        labels = whole_batch(batch.labels)
        dropout_key, matrix_key, pair_key, class_key = jax.random.split(key, 4)
        transition = jax.random.dirichlet(matrix_key, jnp.maximum(state.counts, _LEAST_COUNT))
        pairs = jax.random.randint(pair_key, (2, len(labels)), 0, len(labels))

        def loss(logits: Array) -> Array:
            apart = total_variation(*jax.nn.softmax(logits)[pairs])
            return forward_loss(logits, labels, transition).mean() - self.variation_weight * apart

        network, value, logits = self.network.update(state.network, batch.images, dropout_key, loss)
        classes = jax.random.categorical(class_key, logits)
        return TVRState(network, (_DECAY * state.counts).at[classes, labels].add(_STEP)), {
            "loss": value
        }
