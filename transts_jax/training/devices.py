"""Moving arrays between the host and the devices of a `pmap`."""

from typing import Any, TypeVar

import jax
import numpy as np
from flax import jax_utils
from numpy.typing import NDArray

Tree = TypeVar("Tree")

AXIS = "batch"


def replicate(tree: Tree) -> Tree:
    """Puts a copy on each local device, laid out as `pmap` returns it, so it compiles once."""
    return jax_utils.replicate(tree, axis_name=AXIS)


def to_host(tree: Tree) -> Tree:
    """Returns one copy of replicated arrays, as NumPy arrays that donation cannot invalidate."""
    return jax.tree.map(lambda x: np.array(x.addressable_shards[0].data)[0], tree)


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
