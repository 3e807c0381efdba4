"""The devices of a `pmap`, and how states and images travel between them and the host."""

import contextlib
from collections.abc import Generator
from typing import Any, NamedTuple, TypeVar

import jax
import numpy as np
from flax import jax_utils
from jaxtyping import Array
from numpy.typing import NDArray

from transts_jax.core.progress import say
from transts_jax.data import Split, read_batches
from transts_jax.training import machine

Tree = TypeVar("Tree")

AXIS = "batch"
_MOST_BYTES_ON_DEVICE = 2**30


def replicate(tree: Tree) -> Tree:
    """Puts a copy on each local device, laid out as `pmap` returns it, so it compiles once."""
    return jax_utils.replicate(tree, axis_name=AXIS)


def to_host(tree: Tree) -> Tree:
    """Returns one copy of replicated arrays, as NumPy arrays that donation cannot invalidate."""
    return jax.tree.map(lambda x: np.array(x.addressable_shards[0].data)[0, ...], tree)


def local_rows(rows: NDArray[Any]) -> NDArray[Any]:
    """Returns this host's part of a whole batch, with a leading axis for its devices."""
    shape = (jax.process_count(), jax.local_device_count(), -1, *rows.shape[1:])
    return rows.reshape(shape)[jax.process_index()]


def check_batch_size(batch_size: int) -> None:
    """Raises unless every device gets the same number of rows."""
    count = jax.device_count()
    if batch_size < 1 or batch_size % count:
        raise ValueError(
            f"The batch size {batch_size} does not divide among {count} devices. "
            f"Choose a multiple of {count}, such as {max(1, round(batch_size / count)) * count}."
        )


def describe() -> str:
    """Returns the devices in words, such as "8 × NVIDIA H100 on 2 hosts"."""
    hosts = f" on {jax.process_count()} hosts" if jax.process_count() > 1 else ""
    return f"{jax.device_count()} × {jax.local_devices()[0].device_kind}{hosts}"


def announce() -> None:
    """Prints the devices, with a warning if the machine has a GPU that JAX does not use."""
    say(f"Devices: {describe()}")
    if jax.default_backend() == "cpu" and machine.has_gpu():
        say(
            "warning: This machine has an NVIDIA GPU, but JAX is using the CPU. Install the 'cuda' "
            "extra (pip install '.[cuda]'), and check JAX_PLATFORMS and CUDA_VISIBLE_DEVICES."
        )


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
    local = np.stack([local_rows(rows) for rows in batches])
    with contextlib.closing(read_batches(split.images, local.reshape(len(local), -1))) as stream:
        for pixels in stream:
            yield pixels.reshape(*local.shape[1:], *pixels.shape[1:])


class Feed:
    """A small split stays on the devices, so a step sends indices only. A large one streams."""

    def __init__(self, split: Split) -> None:
        self._split = split
        images = split.images
        small = isinstance(images, np.ndarray) and images.nbytes <= _MOST_BYTES_ON_DEVICE
        self._resident = replicate(images) if small else None

    def batches(self, batches: NDArray[Any]) -> Generator[RawBatch]:
        """Yields a batch for each row of indices."""
        with contextlib.closing(local_pixels(self._split, batches)) as stream:
            for indices in map(local_rows, batches):
                streamed = next(stream) if self._resident is None else None
                yield RawBatch(indices, self._split.labels[indices], streamed, self._resident)
