"""Image data sets and their preprocessing. A loader takes a `Source` and returns a `Dataset`."""

from collections.abc import Callable

from transts_jax.core.names import NameTable
from transts_jax.data import (
    animal10n,
    cifar,
    cifar_n,
    clothing1m,
    digits,
    food101,
    image_folders,
    mnist,
    npz,
)
from transts_jax.data.batches import read_batches
from transts_jax.data.dataset import Dataset, Split
from transts_jax.data.fingerprints import fingerprint
from transts_jax.data.image_files import ImageFiles, Images
from transts_jax.data.preprocessing import Preprocessing
from transts_jax.data.source import Source

__all__ = [
    "DATASETS",
    "Dataset",
    "ImageFiles",
    "Images",
    "Preprocessing",
    "Source",
    "Split",
    "fingerprint",
    "read_batches",
]

DATASETS: NameTable[Callable[[Source], Dataset]] = NameTable(
    "data set",
    {
        "digits": digits.load,
        "mnist": mnist.load,
        "fashion_mnist": mnist.load_fashion,
        "cifar10": cifar.CIFAR10.load,
        "cifar100": cifar.CIFAR100.load,
        "cifar10n": cifar_n.CIFAR10N.load,
        "cifar100n": cifar_n.CIFAR100N.load,
        "animal10n": animal10n.load,
        "food101": food101.load,
        "clothing1m": clothing1m.load,
        "image_folders": image_folders.load,
        "npz": npz.load,
    },
)
