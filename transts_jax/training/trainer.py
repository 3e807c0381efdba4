"""What a training method supplies to the loop."""

import abc
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Array, Float, Int
from numpy.typing import NDArray

from transts_jax.models import Outputs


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

    @abc.abstractmethod
    def init(self, key: Array, images: Array) -> Any:
        """Returns the first state, given an example of the input."""

    @abc.abstractmethod
    def step(self, state: Any, batch: Batch, key: Array) -> tuple[Any, dict[str, Array]]:
        """Returns the next state and scalars to log, `loss` among them. Runs under `pmap`."""

    @abc.abstractmethod
    def predict(self, state: Any, images: Array) -> Outputs:
        """Classifies images. Runs under `pmap`."""

    def end_epoch(self, state: Any, ended: EpochEnd) -> Any:
        """Returns the state for the next epoch, with the same shapes. Runs on the host."""
        return state
