"""Fashion-MNIST, from its publisher's idx files or through tensorflow-datasets."""

import gzip
import math
import zlib
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from transts_jax.data import tfds
from transts_jax.data.dataset import Dataset, Split

DIGIT_NAMES = tuple("0123456789")
DIGIT_CLASS_MAP = {2: 7, 3: 8, 5: 6, 6: 5}

_FASHION_NAMES = (
    *("T-shirt/top", "Trouser", "Pullover", "Dress", "Coat"),
    *("Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot"),
)
_FASHION_CLASS_MAP = {0: 6, 2: 4, 5: 7}
_FASHION_SOURCE = (
    "Fetch the four idx files from https://github.com/zalandoresearch/fashion-mnist (or install "
    "Debian's dataset-fashion-mnist) and pass their folder as --config.data.dir."
)


def load_fashion(folder: Path | None = None) -> Dataset:
    """Reads the idx files in `folder`, or downloads the set on first use if there is none."""
    if folder is None:
        train, test = tfds.load_splits("fashion_mnist", _FASHION_SOURCE)
    else:
        train, test = (_read_split(folder, prefix, _FASHION_SOURCE) for prefix in ("train", "t10k"))
    return Dataset(train, test, _FASHION_NAMES, _FASHION_CLASS_MAP)


def _read_split(folder: Path, prefix: str, source: str) -> Split:
    images = read_idx(_find(folder, f"{prefix}-images-idx3-ubyte", source), num_axes=3)
    labels = read_idx(_find(folder, f"{prefix}-labels-idx1-ubyte", source), num_axes=1)
    if len(images) != len(labels):
        raise ValueError(f"{folder} has {len(images)} {prefix} images but {len(labels)} labels.")
    return Split(images[..., None], labels.astype(np.int32))


def _find(folder: Path, name: str, source: str) -> Path:
    # Some archive tools unpack "images-idx3-ubyte.gz" as "images.idx3-ubyte".
    for candidate in (f"{name}.gz", name, name.replace("-idx", ".idx")):
        if (folder / candidate).is_file():
            return folder / candidate
    raise FileNotFoundError(f"{folder} has no {name}.gz. {source}")


def read_idx(path: Path, num_axes: int) -> NDArray[np.uint8]:
    """Reads an idx file of bytes, compressed or not."""
    content = path.read_bytes()
    try:
        content = gzip.decompress(content) if content.startswith(b"\x1f\x8b") else content
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise ValueError(f"{path} is damaged ({error}). Fetch it again.") from error
    header_size = 4 * (1 + num_axes)
    if content[:4] != bytes([0, 0, 8, num_axes]) or len(content) < header_size:
        raise ValueError(f"{path} is not an idx file of bytes with {num_axes} axes.")
    shape = np.frombuffer(content, ">u4", count=num_axes, offset=4).tolist()
    if len(content) != header_size + math.prod(shape):
        raise ValueError(f"{path} does not hold the {shape[0]} items it declares. Fetch it again.")
    return np.frombuffer(content, np.uint8, offset=header_size).reshape(shape)
