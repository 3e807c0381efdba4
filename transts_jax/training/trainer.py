"""What a training method supplies to the loop."""

import abc
from typing import Any, ClassVar, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float, Int
from numpy.typing import NDArray

from transts_jax.models import Outputs
from transts_jax.training.network import NetworkState


class Batch(NamedTuple):
    """One device's rows. `indices` are positions in the training split, for per-example state."""

    images: Float[Array, "n height width channels"]
    labels: Int[Array, " n"]
    indices: Int[Array, " n"]


class EpochEnd(NamedTuple):
    """A finished epoch, counted from 0, with its predictions on the noisy validation split."""

    epoch: int
    val_logits: NDArray[np.float32]
    val_labels: NDArray[np.int32]


class Trainer(abc.ABC):
    """A training method. Its state is any pytree of arrays, the same on every device."""

    needs_hold_out: ClassVar[bool] = False

    @abc.abstractmethod
    def init(self, key: Array, images: Array) -> Any:
        """Returns the first state, given an example of the input."""

    @abc.abstractmethod
    def step(self, state: Any, batch: Batch, key: Array) -> tuple[Any, dict[str, Array]]:
        """Returns the next state and scalars to log, `loss` among them. Runs under `pmap`."""

    @abc.abstractmethod
    def predict(self, state: Any, images: Array) -> Outputs:
        """Classifies images. Runs under `pmap`."""

    def main_network(self, state: Any) -> NetworkState:
        """The network that NPC copies: by default, the first one in the state."""
        nodes = jax.tree.leaves(state, is_leaf=lambda node: isinstance(node, NetworkState))
        return next(node for node in nodes if isinstance(node, NetworkState))

    def end_epoch(self, state: Any, ended: EpochEnd) -> Any:
        """Returns the state for the next epoch, with the same shapes. Runs on the host."""
        return state

    def stops(self, epochs_since_best: int) -> bool:
        """Whether to end early, this long after the best accuracy on noisy validation labels."""
        return False

    @property
    def keeps_best_epoch(self) -> bool:
        """Whether the result is the state after that best epoch, and not the last state."""
        return False
