"""Joint optimisation (Tanaka et al., 2018): the labels are learned along with the network."""

import dataclasses
from typing import Any, NamedTuple

import jax
import numpy as np
import optax
from jaxtyping import Array

from transts_jax.training.losses.regularisers import entropy, prior_divergence
from transts_jax.training.methods.history import empty_history, mean_prediction, record
from transts_jax.training.methods.standard import OneNetwork
from transts_jax.training.network import NetworkState, whole_batch
from transts_jax.training.stages import Method, Stages, Trained
from transts_jax.training.trainer import Batch, EpochEnd


class SoftState(NamedTuple):
    network: NetworkState
    targets: Any
    history: Any = None


@dataclasses.dataclass(frozen=True, eq=False)
class Relabelling(OneNetwork):
    """After the warm-up, each row's target is its own recent prediction. Options are `Joint`'s."""

    warmup: float
    history: float
    prior_weight: float
    entropy_weight: float

    def init(self, key: Array, images: Array, labels: Any) -> SoftState:
        history = empty_history(self.epochs_in(self.history), len(labels), self.num_classes)
        return SoftState(
            self.network.init(key, images), jax.nn.one_hot(labels, self.num_classes), history
        )

    def step(
        self, state: SoftState, batch: Batch, key: Array
    ) -> tuple[SoftState, dict[str, Array]]:
        rows = whole_batch(batch.indices)

        def loss(logits: Array) -> Array:
            fit = optax.softmax_cross_entropy(logits, state.targets[rows])
            sharpness = self.entropy_weight * entropy(logits)
            return (fit + sharpness).mean() + self.prior_weight * prior_divergence(logits)

        network, value, logits = self.network.update(state.network, batch.images, key, loss)
        history = record(state.history, batch.epoch, rows, logits)
        return SoftState(network, state.targets, history), {"loss": value}

    def end_epoch(self, state: SoftState, ended: EpochEnd) -> SoftState:
        if ended.epoch + 1 < self.epochs_in(self.warmup):
            return state
        return state._replace(targets=np.asarray(mean_prediction(state.history, state.targets)))


@dataclasses.dataclass(frozen=True, eq=False)
class SoftLabels(OneNetwork):
    """Trains a new network on a fixed distribution for each row."""

    targets: Any

    def init(self, key: Array, images: Array, labels: Any) -> SoftState:
        return SoftState(self.network.init(key, images), self.targets)

    def step(
        self, state: SoftState, batch: Batch, key: Array
    ) -> tuple[SoftState, dict[str, Array]]:
        def loss(logits: Array) -> Array:
            return optax.softmax_cross_entropy(
                logits, state.targets[whole_batch(batch.indices)]
            ).mean()

        network, value, _ = self.network.update(state.network, batch.images, key, loss)
        return state._replace(network=network), {"loss": value}


@dataclasses.dataclass(frozen=True, eq=False)
class Joint(Method):
    """Learns soft labels at a constant learning rate, then trains a new network on them.

    Attributes:
        first_stage: Its epochs, relative to the last stage's.
        warmup, history: The shares of it before labels change, and over which they are averaged.
        prior_weight, entropy_weight: The paper's α and β, which keep classes even and labels sharp.
    """

    first_stage: float = 200 / 120
    warmup: float = 70 / 200
    history: float = 10 / 200
    prior_weight: float = 1.0
    entropy_weight: float = 0.5

    def fit(self, stages: Stages) -> Trained:
        options = self.warmup, self.history, self.prior_weight, self.entropy_weight
        relabelling = Relabelling(self.network.retuned(schedule="constant"), self.loss, *options)
        targets = stages.earlier("relabelling", self.first_stage).run(relabelling).state.targets
        return stages.run(SoftLabels(self.network, self.loss, targets))
