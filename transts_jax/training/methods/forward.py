"""Forward correction (Patrini et al., 2017), and its use with Dual-T (Yao et al., 2020)."""

import dataclasses
from typing import Any, NamedTuple

from jaxtyping import Array

from transts_jax.training.methods.early_stopping import first_look
from transts_jax.training.methods.through_transition import (
    ThroughTransition,
    estimate,
    forward_loss,
)
from transts_jax.training.network import NetworkState, whole_batch
from transts_jax.training.stages import Method, Stages, Trained
from transts_jax.training.trainer import Batch
from transts_jax.transition import ESTIMATORS


class FixedState(NamedTuple):
    network: NetworkState
    transition: Any


@dataclasses.dataclass(frozen=True, eq=False)
class FixedTransition(ThroughTransition):
    """Trains a new network through a given matrix."""

    transition: Any

    def init(self, key: Array, images: Array, labels: Any) -> FixedState:
        return FixedState(self.network.init(key, images), self.transition)

    def losses(self, logits: Array, labels: Array, transition: Array) -> Array:
        return forward_loss(logits, labels, transition)

    def step(
        self, state: FixedState, batch: Batch, key: Array
    ) -> tuple[FixedState, dict[str, Array]]:
        def loss(logits: Array) -> Array:
            return self.losses(logits, whole_batch(batch.labels), state.transition).mean()

        network, value, _ = self.network.update(state.network, batch.images, key, loss)
        return state._replace(network=network), {"loss": value}


@dataclasses.dataclass(frozen=True, eq=False)
class Forward(Method):
    """Estimates the matrix from a cross-entropy network, then trains a new one through it.

    Attributes:
        first_stage: That network's epochs, relative to the last stage's. Its best one is used.
        estimator: How the matrix is read from it.
    """

    first_stage: float = 20 / 200
    estimator: str = "patrini"

    def __post_init__(self) -> None:
        super().__post_init__()
        ESTIMATORS.check(self.estimator)
        if self.estimator == "hoc":
            raise ValueError("method.estimator must be one that reads logits, unlike 'hoc'.")

    @property
    def needs_hold_out(self) -> bool:
        return True

    def estimate(self, stages: Stages) -> Any:
        """Runs the first stage, and returns the matrix."""
        logits = first_look(self.network, stages, self.first_stage).logits(stages.train)
        return estimate(self.estimator, logits, stages.train.labels)

    def fit(self, stages: Stages) -> Trained:
        return stages.run(FixedTransition(self.network, self.loss, self.estimate(stages)))


@dataclasses.dataclass(frozen=True, eq=False)
class DualT(Forward):
    """Forward correction through Dual-T's matrix."""

    estimator: str = "dual_t"
