"""What a training method supplies to the loop."""

import abc
from typing import Any, NamedTuple

from jaxtyping import Array, Float, Int

from transts_jax.models import Outputs


class Batch(NamedTuple):
    """One device's rows. `indices` are positions in the training split, for per-example state."""

    images: Float[Array, "n height width channels"]
    labels: Int[Array, " n"]
    indices: Int[Array, " n"]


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
