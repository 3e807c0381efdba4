"""A labelled image data set, as its publisher split it."""

import dataclasses
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from transts_jax.data.image_files import ImageFiles, Images


@dataclasses.dataclass(frozen=True)
class Split:
    """Images of shape (N, height, width, channels), with a class index for each."""

    images: Images
    labels: NDArray[np.int32]

    def __post_init__(self) -> None:
        if len(self.images) != len(self.labels):
            raise ValueError(f"There are {len(self.images)} images but {len(self.labels)} labels.")

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, rows: NDArray[np.integer] | slice) -> "Split":
        """Returns the given rows, in that order. Files stay undecoded."""
        if isinstance(self.images, ImageFiles):
            return Split(self.images.take(rows), self.labels[rows])
        return Split(self.images[rows], self.labels[rows])


@dataclasses.dataclass(frozen=True)
class Dataset:
    """A data set.

    Attributes:
        train: The training split, from which validation rows are held out later.
        test: The test split.
        class_names: One for each class.
        class_map: Which class is mistaken for which under asymmetric noise, where that is defined.
        superclasses: The superclass of each class, where there are any.
        train_labels_noisy: Whether the training labels have real, not simulated, noise.
        train_clean_labels: The true classes behind such labels, where they are known.
        test_labels_noisy: Whether the test labels are as noisy as the training labels.
        val_rows: The rows of `train` that the user set aside for validation, if any.
    """

    train: Split
    test: Split
    class_names: tuple[str, ...]
    class_map: Mapping[int, int] | None = None
    superclasses: tuple[int, ...] | None = None
    train_labels_noisy: bool = False
    train_clean_labels: NDArray[np.int32] | None = None
    test_labels_noisy: bool = False
    val_rows: NDArray[np.intp] | None = None

    @property
    def num_classes(self) -> int:
        return len(self.class_names)
