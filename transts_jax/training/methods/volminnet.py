"""VolMinNet (Li et al., 2021): learns the matrix of the least volume that explains the labels."""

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
from transts_jax.training.network import Evaluated, NetworkState, descend, start, whole_batch
from transts_jax.training.trainer import Batch


class VolMinState(NamedTuple):
    network: NetworkState
    matrix: NetworkState


def dominant_diagonal(weights: Array) -> Array:
    """A transition matrix whose diagonal is the largest entry of each row, for any weights."""
    return normalised(jnp.where(jnp.eye(len(weights), dtype=bool), 1, jax.nn.sigmoid(weights)))


@dataclasses.dataclass(frozen=True, eq=False)
class VolMinNet(ThroughTransition):
    """The matrix follows the network's optimiser, without weight decay.

    Attributes:
        volume_weight: The paper's λ, on the logarithm of the determinant.
    """

    volume_weight: float = 1e-4

    @property
    def _matrix_optimizer(self) -> Any:
        return self.network.retuned(weight_decay=0.0).optimizer

    def init(self, key: Array, images: Array, labels: Any) -> VolMinState:
        # The paper's -2 for 10 classes and -4.5 for 100, which both start near 50% noise.
        first = -2 - 2.5 * jnp.log10(self.num_classes / 10)
        weights = jnp.full((self.num_classes,) * 2, jnp.minimum(first, -2), jnp.float32)
        return VolMinState(self.network.init(key, images), start(self._matrix_optimizer, weights))

    def learned_transition(self, state: VolMinState) -> Array:
        return dominant_diagonal(state.matrix.params)

    def step(
        self, state: VolMinState, batch: Batch, key: Array
    ) -> tuple[VolMinState, dict[str, Array]]:
        def evaluate(network: NetworkState, matrix: NetworkState) -> Evaluated:
            (logits, _), batch_stats = self.network.forward(network, batch.images, key)
            transition = dominant_diagonal(matrix.params)
            fit = forward_loss(logits, whole_batch(batch.labels), transition).mean()
            return Evaluated(
                fit + self.volume_weight * jnp.linalg.slogdet(transition)[1], [batch_stats, {}]
            )

        states, found = descend([self.network.optimizer, self._matrix_optimizer], state, evaluate)
        return VolMinState(*states), {"loss": found.loss}
