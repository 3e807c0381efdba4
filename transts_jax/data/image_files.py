"""Images that stay on disk until they are asked for: listing them, and reading them in batches."""

import dataclasses
import math
import os
from collections.abc import Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from transts_jax.core.progress import progress_bar

DEFAULT_SIDE = 256
MAX_DECODED_BYTES = 2**30
_IMAGES_PER_TASK = 64
_IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff"),
    *(".webp", ".avif", ".jp2", ".ppm", ".pgm", ".pbm"),
)


@dataclasses.dataclass(frozen=True, eq=False)
class ImageFiles:
    """Stands in for a uint8 array (N, height, width, 3). Indexing it decodes the files.

    Attributes:
        root: The folder that the names are relative to.
        names: Encoded paths in one array, which is far smaller than a million Python objects.
        height: The height that every image is scaled and cut to.
        width: Likewise.
    """

    root: Path
    names: NDArray[np.bytes_]
    height: int
    width: int

    @classmethod
    def from_names(cls, root: Path, names: Iterable[str], height: int, width: int) -> "ImageFiles":
        """Lists files by their paths relative to `root`, without opening any."""
        encoded = np.array([os.fsencode(name) for name in names], np.bytes_)
        return cls(root.absolute(), encoded, height, width)

    @property
    def shape(self) -> tuple[int, int, int, int]:
        return len(self), self.height, self.width, 3

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, rows: NDArray[np.integer] | slice | int) -> NDArray[np.uint8]:
        from transts_jax.data.decoding import decode

        names = np.asarray(self.names[rows])
        pixels = np.empty((*names.shape, *self.shape[1:]), np.uint8)
        for position, name in np.ndenumerate(names):
            pixels[position] = decode(self.root / os.fsdecode(name), self.height, self.width)
        return pixels

    def take(self, rows: NDArray[np.integer] | slice) -> "ImageFiles":
        """Returns the given rows, undecoded."""
        return dataclasses.replace(self, names=self.names[rows])

    def decoded_if_small(self) -> "Images":
        """Returns an array if it fits in about 1 GB, which saves decoding in every epoch."""
        if math.prod(self.shape) > MAX_DECODED_BYTES:
            return self
        pixels = np.empty(self.shape, np.uint8)

        def decode_from(start: int) -> None:
            rows = slice(start, start + _IMAGES_PER_TASK)
            pixels[rows] = self[rows]

        starts = range(0, len(self), _IMAGES_PER_TASK)
        with (
            progress_bar("Decoding", len(starts)) as advance,
            ThreadPoolExecutor(_decoding_threads()) as pool,
        ):
            for _ in pool.map(decode_from, starts):
                advance(f"{len(self):,} images")
        return pixels


Images = NDArray[np.uint8] | ImageFiles


def _decoding_threads() -> int:
    """One per usable core. Pillow releases the GIL for most, but not all, of its work."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(max(cores or 1, 2), 16)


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

    threads = _decoding_threads()
    # Whole batches are the unit of work, so grain's cost per element is paid once a step.
    batches = grain.MapDataset.range(len(rows)).map(lambda step: files[rows[step]])
    options = grain.ReadOptions(num_threads=threads, prefetch_buffer_size=threads + 2)
    iterator = iter(batches.to_iter_dataset(options))
    try:
        yield from iterator
    finally:
        iterator.close()


def subfolders(folder: Path) -> list[Path]:
    """Returns the visible folders directly in `folder`, sorted by name."""
    return [Path(entry) for entry in _visible_entries(folder) if entry.is_dir()]


def files_under(folder: Path, _ancestors: tuple[Path, ...] = ()) -> list[str]:
    """Returns the visible files at any depth, sorted, as relative paths with forward slashes."""
    real = folder.resolve()
    if real in _ancestors:  # A link back to a folder above.
        return []
    names: list[str] = []
    for entry in _visible_entries(folder):
        if entry.is_dir():
            inside = files_under(Path(entry), (*_ancestors, real))
            names.extend(f"{entry.name}/{name}" for name in inside)
        else:
            names.append(entry.name)
    return names


def is_image(name: str) -> bool:
    """Judges by the extension, in either case."""
    return name.lower().endswith(_IMAGE_SUFFIXES)


def _visible_entries(folder: Path) -> list[os.DirEntry[str]]:
    # macOS archives and Synology drives add these folders, full of files named like images.
    with os.scandir(folder) as entries:
        visible = [
            entry
            for entry in entries
            if not entry.name.startswith(".") and entry.name not in ("__MACOSX", "@eaDir")
        ]
    return sorted(visible, key=lambda entry: entry.name)
