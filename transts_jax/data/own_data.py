"""Making a `Dataset` of whichever splits a user supplied."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from transts_jax.data.dataset import Dataset, Split
from transts_jax.data.image_files import ImageFiles

SPLIT_SPELLINGS = {
    "train": ("train", "training"),
    "val": ("val", "valid", "validation"),
    "test": ("test", "testing"),
}


def assemble(splits: Mapping[str, Split], class_names: tuple[str, ...], origin: Path) -> Dataset:
    """Appends "val" to "train", and holds out a tenth of "train" if there is no "test"."""
    train, test, val_rows = splits["train"], splits.get("test"), None
    if len(np.unique(train.labels)) < 2:
        raise ValueError(
            f"Every training image in {origin} is of the class {class_names[train.labels[0]]!r}. "
            "At least two classes are needed."
        )
    if test is None:
        held_out = _fixed_tenth(train.labels, origin)
        train, test = train.take(np.flatnonzero(~held_out)), train.take(np.flatnonzero(held_out))
    if "val" in splits:
        val_rows = len(train) + np.arange(len(splits["val"]))
        train = _joined(train, splits["val"])
    return Dataset(
        _decoded_if_small(train),
        _decoded_if_small(test),
        class_names,
        train_labels_noisy=True,
        test_labels_noisy="test" not in splits,
        val_rows=val_rows,
    )


def _fixed_tenth(labels: NDArray[np.int32], origin: Path) -> NDArray[np.bool_]:
    """Marks about a tenth of each class, but never its only image."""
    # NumPy promises that RandomState, unlike Generator, gives the same draws in every release.
    shuffled = np.random.RandomState(0).permutation(len(labels))
    by_class = shuffled[np.argsort(labels[shuffled], kind="stable")]
    spare = by_class[1:][np.diff(labels[by_class]) == 0]
    if not len(spare):
        raise ValueError(f"{origin} has one image of each class, which leaves none to test on.")
    count = min(max(len(labels) // 10, 1), len(spare))
    held_out = np.zeros(len(labels), bool)
    held_out[spare[(2 * np.arange(count) + 1) * len(spare) // (2 * count)]] = True
    return held_out


def _joined(first: Split, second: Split) -> Split:
    labels = np.concatenate([first.labels, second.labels])
    if isinstance(first.images, ImageFiles) and isinstance(second.images, ImageFiles):
        names = np.concatenate([first.images.names, second.images.names])
        return Split(dataclasses.replace(first.images, names=names), labels)
    return Split(np.concatenate([first.images[:], second.images[:]]), labels)


def _decoded_if_small(split: Split) -> Split:
    if isinstance(split.images, ImageFiles):
        return Split(split.images.decoded_if_small(), split.labels)
    return split
