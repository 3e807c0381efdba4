"""T-revision (Xia et al., 2019): importance reweighting, then a learned change to the matrix."""

import dataclasses
from typing import Any, NamedTuple

import jax.numpy as jnp
import optax
from jax import lax
from jaxtyping import Array

from transts_jax.training.losses.classic import cross_entropy
from transts_jax.training.methods.forward import FixedState, FixedTransition, Forward
from transts_jax.training.methods.through_transition import (
    ThroughTransition,
    importance,
    normalised,
)
from transts_jax.training.network import Evaluated, NetworkState, descend, start, whole_batch
from transts_jax.training.stages import Stages, Trained
from transts_jax.training.trainer import Batch


@dataclasses.dataclass(frozen=True, eq=False)
class Reweighting(FixedTransition):
    """Weighs each row's cross-entropy by its importance, which the gradient takes as constant."""

    @property
    def keeps_best_epoch(self) -> bool:
        return True

    def losses(self, logits: Array, labels: Array, transition: Array) -> Array:
        return lax.stop_gradient(importance(logits, labels, transition)) * cross_entropy(
            logits, labels
        )


class RevisionState(NamedTuple):
    network: NetworkState
    change: NetworkState
    transition: Any


def revised(transition: Array, change: Array) -> Array:
    """Adds the change, which nothing constrains, and makes the rows distributions again."""
    return normalised(jnp.maximum(transition + change, 1e-12))


@dataclasses.dataclass(frozen=True, eq=False)
class Revision(ThroughTransition):
    """Goes on from `reweighted`, and differentiates through the importance and the matrix."""

    reweighted: FixedState
    revision_rate: float

    @property
    def keeps_best_epoch(self) -> bool:
        return True

    def init(self, key: Array, images: Array, labels: Any) -> RevisionState:
        optimizer, (network, transition) = optax.adam(self.revision_rate), self.reweighted
        network = start(optimizer, network.params, network.batch_stats)
        return RevisionState(network, start(optimizer, jnp.zeros_like(transition)), transition)

    def learned_transition(self, state: RevisionState) -> Array:
        return revised(state.transition, state.change.params)

    def step(
        self, state: RevisionState, batch: Batch, key: Array
    ) -> tuple[RevisionState, dict[str, Array]]:
        def evaluate(network: NetworkState, change: NetworkState) -> Evaluated:
            (logits, _), batch_stats = self.network.forward(network, batch.images, key)
            labels = whole_batch(batch.labels)
            weights = importance(logits, labels, revised(state.transition, change.params))
            return Evaluated(jnp.mean(weights * cross_entropy(logits, labels)), [batch_stats, {}])

        (network, change), found = descend(
            [optax.adam(self.revision_rate)] * 2, state[:2], evaluate
        )
        return RevisionState(network, change, state.transition), {"loss": found.loss}


@dataclasses.dataclass(frozen=True, eq=False)
class TRevision(Forward):
    """Three stages, each kept at its best epoch. The last two are equally long.

    Attributes:
        revision_rate: Adam's learning rate in the last stage.
    """

    revision_rate: float = 5e-7

    def fit(self, stages: Stages) -> Trained:
        reweighting = Reweighting(self.network, self.loss, self.estimate(stages))
        reweighted = stages.earlier("reweighting").run(reweighting).state
        return stages.run(Revision(self.network, self.loss, reweighted, self.revision_rate))
