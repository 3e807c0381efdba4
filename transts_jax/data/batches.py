"""Reading batches of images in a given order, ahead of the device that needs them."""

from collections.abc import Generator

import numpy as np
from numpy.typing import NDArray

from transts_jax.data.image_files import ImageFiles, Images, decoding_threads


def read_batches(
    images: Images, rows: NDArray[np.integer]
) -> Generator[NDArray[np.uint8], None, None]:
    """Yields `images[rows[i]]` for each step i. Closing the iterator stops its threads.

    Args:
        images: An array, or files, which grain decodes in threads.
        rows: Indices of shape (steps, batch).
    """
    rows = np.asarray(rows)
    if rows.ndim != 2 or rows.dtype.kind not in "iu":
        raise ValueError(f"rows must be integers (steps, batch), not {rows.dtype} {rows.shape}.")
    if isinstance(images, ImageFiles) and len(rows):
        return _stream(images, rows)
    return (images[batch] for batch in rows)


def _stream(
    files: ImageFiles, rows: NDArray[np.integer]
) -> Generator[NDArray[np.uint8], None, None]:
    import grain

    threads = decoding_threads()
    # Whole batches are the unit of work, so grain's cost per element is paid once a step.
    batches = grain.MapDataset.range(len(rows)).map(lambda step: files[rows[step]])
    options = grain.ReadOptions(num_threads=threads, prefetch_buffer_size=threads + 2)
    iterator = iter(batches.to_iter_dataset(options))
    try:
        yield from iterator
    finally:
        iterator.close()
