"""Data sets of images or features. A loader takes a `Source` and returns a `Dataset`."""

from collections.abc import Callable

from transts_jax.core.names import NameTable
from transts_jax.data import cifar, mnist, npz, own_data, web_images
from transts_jax.data.arrays import from_arrays
from transts_jax.data.dataset import Dataset, Source, Split, fingerprint
from transts_jax.data.features import Standardisation
from transts_jax.data.image_files import ImageFiles, Images, read_batches
from transts_jax.data.preprocessing import NoPreprocessing, Preprocessing

__all__ = [
    "DATASETS",
    "Dataset",
    "ImageFiles",
    "Images",
    "NoPreprocessing",
    "Preprocessing",
    "Source",
    "Split",
    "Standardisation",
    "fingerprint",
    "from_arrays",
    "read_batches",
]

DATASETS: NameTable[Callable[[Source], Dataset]] = NameTable(
    "data set",
    {
        "digits": mnist.load_digits,
        "mnist": mnist.load_mnist,
        "fashion_mnist": mnist.load_fashion,
        "cifar10": cifar.CIFAR10.load,
        "cifar100": cifar.CIFAR100.load,
        "cifar10n": cifar.CIFAR10N.load,
        "cifar100n": cifar.CIFAR100N.load,
        "animal10n": web_images.load_animal10n,
        "food101": web_images.load_food101,
        "clothing1m": web_images.load_clothing1m,
        "image_folders": own_data.load_image_folders,
        "npz": npz.load,
    },
)
