"""Getting training images to the devices."""

import contextlib
from collections.abc import Generator
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Array
from numpy.typing import NDArray

from transts_jax.data import Split, read_batches
from transts_jax.training import devices

_MOST_BYTES_ON_DEVICE = 2**30


class RawBatch(NamedTuple):
    """A step's input, with a leading axis for this host's devices. It has one source of pixels."""

    indices: Any
    labels: Any
    streamed: Any = None
    resident: Any = None

    def pixels(self) -> Array:
        """Returns one device's images. Runs under `pmap`."""
        return self.resident[self.indices] if self.streamed is None else self.streamed


def local_pixels(split: Split, batches: NDArray[Any]) -> Generator[NDArray[np.uint8]]:
    """Yields this host's images for each row of `batches`, with a leading axis for its devices."""
    local = np.stack([devices.local_rows(rows) for rows in batches])
    with contextlib.closing(read_batches(split.images, local.reshape(len(local), -1))) as stream:
        for pixels in stream:
            yield pixels.reshape(*local.shape[1:], *pixels.shape[1:])


class Feed:
    """A small split stays on the devices, so a step sends indices only. A large one streams."""

    def __init__(self, split: Split) -> None:
        self._split = split
        small = isinstance(split.images, np.ndarray) and split.images.size <= _MOST_BYTES_ON_DEVICE
        self._resident = devices.replicate(split.images) if small else None

    def batches(self, batches: NDArray[Any]) -> Generator[RawBatch]:
        """Yields a batch for each row of indices."""
        with contextlib.closing(local_pixels(self._split, batches)) as stream:
            for indices in map(devices.local_rows, batches):
                streamed = next(stream) if self._resident is None else None
                yield RawBatch(indices, self._split.labels[indices], streamed, self._resident)
