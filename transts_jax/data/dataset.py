"""A labelled image data set, as its publisher split it."""

import dataclasses
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray


@dataclasses.dataclass(frozen=True)
class Split:
    """Images of shape (N, height, width, channels), with a class index for each."""

    images: NDArray[np.uint8]
    labels: NDArray[np.int32]

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, rows: NDArray[np.integer]) -> "Split":
        """Returns the given rows, in that order."""
        return Split(self.images[rows], self.labels[rows])


@dataclasses.dataclass(frozen=True)
class Dataset:
    """A data set.

    Attributes:
        train: The training split, from which validation rows are held out later.
        test: The test split.
        class_names: One for each class.
        class_map: Which class is mistaken for which under asymmetric noise, where that is defined.
    """

    train: Split
    test: Split
    class_names: tuple[str, ...]
    class_map: Mapping[int, int] | None = None

    @property
    def num_classes(self) -> int:
        return len(self.class_names)
