"""What a loader takes and gives: a `Source`, and a `Dataset` of labelled images or features."""

import dataclasses
import hashlib
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from transts_jax.data.features import Features, as_features
from transts_jax.data.image_files import ImageFiles, Images


@dataclasses.dataclass(frozen=True)
class Source:
    """Where a data set lies and how to read it: `data.dir`, `data.label_set`, `data.image_size`."""

    folder: Path | None = None
    label_set: str | None = None
    image_size: int | None = None

    def __post_init__(self) -> None:
        if self.folder is not None:
            # A shell leaves the tilde in --config.data.dir=~/data as it is.
            object.__setattr__(self, "folder", Path(self.folder).expanduser())
        size = self.image_size
        if size is not None and (type(size) is not int or size < 1):
            raise ValueError(f"data.image_size must be a positive whole number, not {size!r}.")

    def refuse_unused(
        self, name: str, *, folder: bool = True, label_set: bool = False, image_size: bool = False
    ) -> None:
        """Raises if an option is set that the data set has no use for. True marks those it uses."""
        for field, value, used in (
            ("data.dir", self.folder, folder),
            ("data.label_set", self.label_set, label_set),
            ("data.image_size", self.image_size, image_size),
        ):
            if value is not None and not used:
                raise ValueError(
                    f"{name} has no use for {field}, which is {value}. Leave it unset."
                )

    def required_folder(self, name: str, advice: str) -> Path:
        """Returns the folder of a data set that cannot be downloaded, or raises with `advice`."""
        if self.folder is None:
            raise FileNotFoundError(f"{name} needs data.dir. {advice}")
        if not self.folder.exists():
            raise FileNotFoundError(f"data.dir is {self.folder}, which does not exist. {advice}")
        return self.folder


@dataclasses.dataclass(frozen=True)
class Split:
    """Examples, with a class index for each.

    Attributes:
        images: Pixels of shape (N, height, width, channels), or else features of shape (N, D).
    """

    images: Images | Features
    labels: NDArray[np.int32]

    def __post_init__(self) -> None:
        if len(self.images) != len(self.labels):
            rows = "rows of features" if self.holds_features else "images"
            raise ValueError(f"There are {len(self.images)} {rows} but {len(self.labels)} labels.")

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def holds_features(self) -> bool:
        """Whether each example is a row of numbers, and not an image."""
        return len(self.images.shape) == 2

    def take(self, rows: NDArray[np.integer] | slice) -> "Split":
        """Returns the given rows, in that order. Files stay undecoded."""
        if isinstance(self.images, ImageFiles):
            return Split(self.images.take(rows), self.labels[rows])
        return Split(self.images[rows], self.labels[rows])


@dataclasses.dataclass(frozen=True)
class Dataset:
    """A labelled data set of images or of features, as its publisher split it.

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

    def __post_init__(self) -> None:
        if not (self.train.holds_features or self.test.holds_features):
            return
        for name in ("train", "test"):
            split = getattr(self, name)
            features = as_features(split.images, f"The {name} split")
            object.__setattr__(self, name, Split(features, np.asarray(split.labels)))
        train_columns, test_columns = self.train.images.shape[1], self.test.images.shape[1]
        if train_columns != test_columns:
            raise ValueError(
                f"The train split has {train_columns} features, but the test split {test_columns}."
            )

    @property
    def num_classes(self) -> int:
        return len(self.class_names)


_ROWS_AT_ONCE = 1024


def fingerprint(split: Split) -> str:
    """Returns a hash that tells whether two runs saw the same data.

    It covers the labels and the pixels or features, or for undecoded files their relative names
    and size.
    """
    digest = hashlib.sha256(np.array(split.images.shape, "<i8").tobytes())
    digest.update(np.asarray(split.labels, "<i4").tobytes())
    for start in range(0, len(split), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        if isinstance(split.images, ImageFiles):
            digest.update(b"\0".join(split.images.names[rows].tolist()) + b"\0")
        else:
            digest.update(split.images[rows].tobytes())
    return digest.hexdigest()[:16]
