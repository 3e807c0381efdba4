"""A `Dataset` from named arrays, such as `train_features` and `train_labels`."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from transts_jax.core.progress import say
from transts_jax.data.dataset import Dataset, Split
from transts_jax.data.features import as_features
from transts_jax.data.labels import as_label_values, as_text, number_classes
from transts_jax.data.own_data import SPLIT_SPELLINGS, assemble
from transts_jax.data.pixels import as_pixels

_IMAGES, _FEATURES = ("images", "x"), ("features", "embeddings")
_LABELS, _CLEAN_LABELS = ("labels", "y"), ("clean_labels",)


@dataclasses.dataclass(frozen=True)
class NamedArrays:
    """Arrays that are read only when asked for. `origin` says in errors where they lie."""

    keys: Sequence[str]
    read: Callable[[str], NDArray[Any]]
    origin: str

    def matching(self, split: str, words: Sequence[str]) -> list[str]:
        """Returns the keys that join a spelling of the split and a word, in either order."""
        accepted = set(words) if split == "train" else set()
        for spelling in SPLIT_SPELLINGS[split]:
            accepted.update(*((f"{spelling}_{word}", f"{word}_{spelling}") for word in words))
        return [key for key in self.keys if key.lower() in accepted]

    def find(self, split: str, words: Sequence[str]) -> str | None:
        """Returns the only such key, if there is one."""
        matches = self.matching(split, words)
        if len(matches) > 1:
            raise ValueError(
                f"In {self.origin}, both {matches[0]} and {matches[1]} could be the {split} "
                f"{words[0]}. Keep one."
            )
        return matches[0] if matches else None

    def lacks(self, name: str, advice: str = "") -> ValueError:
        """Returns the error for a missing array."""
        keys = ", ".join(self.keys)
        return ValueError(f"{self.origin} has no {name}. Its arrays are: {keys}.{advice}")


def from_arrays(**arrays: ArrayLike) -> Dataset:
    """Returns the data set that an .npz file of these arrays would give.

    >>> features = np.arange(60.0).reshape(20, 3)
    >>> dataset = from_arrays(features=features, labels=["no", "yes"] * 10)
    >>> dataset.train.images.shape, dataset.test.images.shape, dataset.class_names
    ((18, 3), (2, 3), ('no', 'yes'))
    """

    def read(key: str) -> NDArray[Any]:
        values = np.asarray(arrays[key])
        # pandas hands over text, and columns of mixed types, as Python objects.
        return np.array(values.tolist()) if values.dtype == object else values

    return dataset_of(NamedArrays(list(arrays), read, "the call of from_arrays"))


def dataset_of(arrays: NamedArrays) -> Dataset:
    """Checks the arrays, and numbers the classes."""
    inputs, labels = _inputs_and_labels(arrays)
    holds_features = inputs["train"].ndim == 2
    if holds_features:
        labels |= _clean_labels(arrays, labels)
    class_names = None
    if "class_names" in arrays.keys:
        class_names = tuple(as_text(arrays.read("class_names")).ravel().tolist())
    indices, class_names = number_classes(labels, class_names, arrays.origin)
    splits = {split: Split(inputs[split], indices[split]) for split in inputs}
    clean = {split: indices[f"clean {split}"] for split in inputs if f"clean {split}" in indices}
    dataset = assemble(splits, class_names, arrays.origin, clean)
    if not holds_features:
        return dataset
    targets = _for_each_class(arrays, "class_map", len(class_names)) or ()
    return dataclasses.replace(
        dataset,
        class_map={old: new for old, new in enumerate(targets) if new != old} or None,
        superclasses=_for_each_class(arrays, "superclasses", len(class_names)),
    )


def _training_inputs(arrays: NamedArrays) -> tuple[NDArray[Any], Sequence[str]]:
    """Returns the training images or features, and the words that name the other splits'."""
    key = arrays.find("train", _IMAGES)
    if key and (others := arrays.matching("train", _FEATURES)):
        say(f"Reading {key}, and not {others[0]}. For those, save a file without {key}.")
    key = key or arrays.find("train", _FEATURES)
    if key is None:
        raise arrays.lacks("train_images", " Rows of numbers go under the name train_features.")
    values, origin = arrays.read(key), f"{key} in {arrays.origin}"
    if key in arrays.matching("train", _FEATURES):
        return as_features(values, origin), _FEATURES
    # Bytes that are called images have been flattened, most likely by mistake.
    flattened = values.dtype == np.uint8 and "images" in key.lower()
    if values.ndim == 2 and not flattened:
        return as_features(values, origin), _IMAGES
    return as_pixels(values, origin), _IMAGES


def _inputs_and_labels(
    arrays: NamedArrays,
) -> tuple[dict[str, NDArray[Any]], dict[str, NDArray[Any]]]:
    first, words = _training_inputs(arrays)
    convert, kind, row = (
        (as_features, "features", "row") if first.ndim == 2 else (as_pixels, "images", "image")
    )
    inputs, labels, origin = {"train": first}, {}, arrays.origin
    for split in SPLIT_SPELLINGS:
        key, labels_key = arrays.find(split, words), arrays.find(split, _LABELS)
        if not key and not labels_key:
            continue
        if not key or not labels_key:
            raise arrays.lacks(f"{split}_{'labels' if key else kind}")
        if split != "train":
            inputs[split] = convert(arrays.read(key), f"{key} in {origin}")
        labels[split] = as_label_values(arrays.read(labels_key), f"{labels_key} in {origin}", row)
        if len(inputs[split]) != len(labels[split]):
            raise ValueError(
                f"{origin} has {len(inputs[split])} {key} but {len(labels[split])} {labels_key}."
            )
        if inputs[split].shape[1:] != first.shape[1:]:
            raise ValueError(
                f"In {origin}, each of {key} has the shape {inputs[split].shape[1:]}, "
                f"but each training {row} {first.shape[1:]}."
            )
    return inputs, labels


def _clean_labels(arrays: NamedArrays, labels: dict[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
    """Returns the true classes as "clean train" and "clean val", or nothing."""
    keys = {x: arrays.find(x, _CLEAN_LABELS) for x in ("train", "val") if x in labels}
    if not any(keys.values()):
        return {}
    clean = {}
    for split, key in keys.items():
        if key is None:
            advice = " Give the true classes of both the training and the validation rows, or none."
            raise arrays.lacks(f"{split}_clean_labels", advice)
        values = as_label_values(arrays.read(key), f"{key} in {arrays.origin}", "row")
        if len(values) != len(labels[split]):
            raise ValueError(
                f"{arrays.origin} has {len(values)} {key} but {len(labels[split])} {split} rows."
            )
        clean[f"clean {split}"] = values
    return clean


def _for_each_class(arrays: NamedArrays, key: str, num_classes: int) -> tuple[int, ...] | None:
    if key not in arrays.keys:
        return None
    values = arrays.read(key)
    is_indices = values.dtype.kind in "iu" and np.isin(values, range(num_classes)).all()
    if values.shape != (num_classes,) or not is_indices:
        raise ValueError(
            f"{key} in {arrays.origin} must hold an integer from 0 to {num_classes - 1} for each "
            f"of the {num_classes} classes."
        )
    return tuple(values.tolist())
