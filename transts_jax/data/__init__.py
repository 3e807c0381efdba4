"""Image data sets. A loader takes the user's folder, or None, and returns a `Dataset`."""

from collections.abc import Callable
from pathlib import Path

from transts_jax.core.names import NameTable
from transts_jax.data import digits, mnist
from transts_jax.data.dataset import Dataset, Split

__all__ = ["DATASETS", "Dataset", "Split"]

DATASETS: NameTable[Callable[[Path | None], Dataset]] = NameTable(
    "data set",
    {
        "digits": digits.load,
        "fashion_mnist": mnist.load_fashion,
    },
)
