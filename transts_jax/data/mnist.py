"""MNIST, Fashion-MNIST, and scikit-learn's small digits."""

import gzip
import math
import zlib
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from transts_jax.data import published, tfds
from transts_jax.data.dataset import Dataset, Source, Split

DIGIT_NAMES = tuple("0123456789")
DIGIT_CLASS_MAP = {2: 7, 3: 8, 5: 6, 6: 5}

_FASHION_NAMES = (
    *("T-shirt/top", "Trouser", "Pullover", "Dress", "Coat"),
    *("Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot"),
)
_FASHION_CLASS_MAP = {0: 6, 2: 4, 5: 7}
_FASHION_ADVICE = (
    "Fetch the four idx files from https://github.com/zalandoresearch/fashion-mnist (or install "
    "Debian's dataset-fashion-mnist) and pass their folder as --config.data.dir."
)
_MNIST_ADVICE = (
    "Fetch the four idx files from https://github.com/cvdfoundation/mnist and pass their folder "
    "as --config.data.dir."
)
# Both sets use the same file names, so only the folder's name tells them apart.
_SUBFOLDERS = {
    "mnist": ("mnist", "MNIST", "MNIST/raw", "raw"),
    "fashion_mnist": ("fashion-mnist", "fashion_mnist", "fashion", "FashionMNIST/raw", "raw"),
}


def load_digits(source: Source) -> Dataset:
    """Returns scikit-learn's 1,797 digits of 8×8 pixels, with every fourth as the test split."""
    source.refuse_unused("digits", folder=False)
    from sklearn import datasets

    digits = datasets.load_digits()
    pixels = np.round(digits.images[..., None] * 255 / 16).astype(np.uint8)
    everything = Split(pixels, digits.target.astype(np.int32))
    rows = np.arange(len(everything))
    train, test = everything.take(rows[rows % 4 != 0]), everything.take(rows[::4])
    return Dataset(train, test, DIGIT_NAMES, DIGIT_CLASS_MAP)


def load_mnist(source: Source) -> Dataset:
    """Reads MNIST's idx files, or downloads the set on first use if there is no folder."""
    train, test = _load_splits("mnist", source, _MNIST_ADVICE)
    return Dataset(train, test, DIGIT_NAMES, DIGIT_CLASS_MAP)


def load_fashion(source: Source) -> Dataset:
    """Reads Fashion-MNIST in the same way."""
    train, test = _load_splits("fashion_mnist", source, _FASHION_ADVICE)
    return Dataset(train, test, _FASHION_NAMES, _FASHION_CLASS_MAP)


def _load_splits(name: str, source: Source, advice: str) -> tuple[Split, Split]:
    source.refuse_unused(name)
    folder = source.folder
    if folder is None:
        return tfds.load_splits(name, advice)

    def find(stem: str) -> Path:
        # Some archive tools unpack "images-idx3-ubyte.gz" as "images.idx3-ubyte", or to a folder.
        dotted = stem.replace("-idx", ".idx")
        spellings = (f"{stem}.gz", f"{stem}/{stem}", f"{stem}/{dotted}", stem, dotted)
        path = published.find(folder, spellings, _SUBFOLDERS[name])
        if path is None:
            raise published.missing(folder, f"{stem}.gz", advice)
        return path

    def read(prefix: str) -> Split:
        images_path = find(f"{prefix}-images-idx3-ubyte")
        labels_path = find(f"{prefix}-labels-idx1-ubyte")
        images, labels = read_idx(images_path, num_axes=3), read_idx(labels_path, num_axes=1)
        if len(images) != len(labels):
            raise ValueError(
                f"{images_path} has {len(images)} images but {labels_path} has {len(labels)} "
                "labels. Fetch them again."
            )
        return Split(images[..., None], published.checked_labels(labels, 10, labels_path))

    return read("train"), read("t10k")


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
