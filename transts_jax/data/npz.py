"""A user's own images and labels, as arrays in one .npz file."""

import zipfile
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.npyio import NpzFile
from numpy.typing import NDArray

from transts_jax.data import own_data, published
from transts_jax.data.dataset import Dataset, Source, Split

_ADVICE = (
    "Write one with numpy.savez(path, train_images=..., train_labels=...) and pass it as "
    "--config.data.dir."
)
_DAMAGE = (zipfile.BadZipFile, EOFError, zlib.error, ValueError)
_USUAL_CHANNELS = (1, 3, 4)
# Resizing in floating point overshoots the range a little.
_OVERSHOOT = 0.01
# Fractions that peak between 1 and this fit neither [0, 1] nor [0, 255].
_DARKEST_PEAK = 32


def load(source: Source) -> Dataset:
    """Reads the file that `data.dir` names, or the only .npz file in that folder."""
    source.refuse_unused("npz")
    path = _find(source.required_folder("npz", _ADVICE))
    images, labels, class_names = {}, {}, None
    with path.open("rb") as stream:
        try:
            file = NpzFile(stream, allow_pickle=False)
        except _DAMAGE as error:
            raise ValueError(f"{path} is damaged, or is not an .npz file. {_ADVICE}") from error
        for split, (images_key, labels_key) in _keys_of_splits(file.files, path).items():
            images[split] = _as_pixels(_read(file, images_key, path), f"{images_key} in {path}")
            labels[split] = _as_label_values(
                _read(file, labels_key, path), f"{labels_key} in {path}"
            )
            if len(images[split]) != len(labels[split]):
                raise ValueError(
                    f"{path} has {len(images[split])} {images_key} but "
                    f"{len(labels[split])} {labels_key}."
                )
            if images[split].shape[1:] != images["train"].shape[1:]:
                raise ValueError(
                    f"In {path}, each of {images_key} has the shape {images[split].shape[1:]}, "
                    f"but each training image {images['train'].shape[1:]}."
                )
        if "class_names" in file.files:
            class_names = tuple(_as_text(_read(file, "class_names", path)).ravel().tolist())
    indices, class_names = _number_classes(labels, class_names, str(path))
    splits = {split: Split(images[split], indices[split]) for split in images}
    return own_data.assemble(splits, class_names, path)


def _find(place: Path) -> Path:
    if not place.is_dir():
        return place
    found = sorted(place.glob("[!.]*.[nN][pP][zZ]"))
    if not found:
        raise published.missing(place, ".npz file", _ADVICE)
    if len(found) > 1:
        names = ", ".join(path.name for path in found)
        raise ValueError(f"{place} has several .npz files ({names}). Set data.dir to one of them.")
    return found[0]


def _keys_of_splits(keys: Sequence[str], path: Path) -> dict[str, tuple[str, str]]:
    """Returns the keys of the images and of the labels for each split present, "train" first."""

    def key_of(split: str, words: tuple[str, str]) -> str | None:
        accepted = set(words) if split == "train" else set()
        for spelling in own_data.SPLIT_SPELLINGS[split]:
            accepted.update(*((f"{spelling}_{word}", f"{word}_{spelling}") for word in words))
        matches = [key for key in keys if key.lower() in accepted]
        if len(matches) > 1:
            raise ValueError(
                f"In {path}, both {matches[0]} and {matches[1]} could be the {split} {words[0]}. "
                "Keep one."
            )
        return matches[0] if matches else None

    found = {}
    for split in own_data.SPLIT_SPELLINGS:
        images, labels = key_of(split, ("images", "x")), key_of(split, ("labels", "y"))
        if images and labels:
            found[split] = images, labels
        elif images or labels or split == "train":
            absent = f"{split}_{'labels' if images else 'images'}"
            raise ValueError(f"{path} has no {absent}. Its arrays are: {', '.join(keys)}.")
    return found


def _read(file: NpzFile, key: str, path: Path) -> NDArray[Any]:
    try:
        return np.asarray(file[key])
    except _DAMAGE as error:
        raise ValueError(
            f"{key} in {path} holds Python objects, which could run code when read, or is damaged "
            f"({error}). Save it again, with text as numpy.asarray(values, dtype=str) and images "
            "as one array of numbers."
        ) from error


def _as_pixels(images: NDArray[Any], origin: str) -> NDArray[np.uint8]:
    """Returns uint8 (N, height, width, channels). `origin` names the array in errors."""
    if images.ndim not in (3, 4) or not images.size:
        raise ValueError(
            f"{origin} has the shape {images.shape}. Save images as (N, height, width) or "
            "(N, height, width, channels)."
        )
    images = images[..., None] if images.ndim == 3 else _channels_last(images, origin)
    return np.ascontiguousarray(images if images.dtype == np.uint8 else _as_bytes(images, origin))


def _channels_last(images: NDArray[Any], origin: str) -> NDArray[Any]:
    _, first, middle, last = images.shape
    for is_first, is_last in (
        (first in _USUAL_CHANNELS, last in _USUAL_CHANNELS),
        (middle == last, first == middle),  # The two equal axes are a square image.
    ):
        if is_first != is_last:
            return np.moveaxis(images, 1, -1) if is_first else images
    raise ValueError(
        f"{origin} has the shape {images.shape}, so its channels could be first or last. "
        "Save square images, or images with 1 or 3 channels."
    )


def _as_bytes(images: NDArray[Any], origin: str) -> NDArray[np.uint8]:
    if images.dtype.kind not in "biuf":
        raise ValueError(f"{origin} holds {images.dtype}, not numbers.")
    low, high = float(images.min()), float(images.max())
    if not np.isfinite([low, high]).all():
        raise ValueError(f"{origin} holds NaN or infinite pixels.")
    integers = images.dtype.kind in "iu"
    white = 1 if not integers and high <= 1 + _OVERSHOOT else 255
    slack = 0 if integers else white * _OVERSHOOT
    fits_neither = white == 255 and high < _DARKEST_PEAK and bool(np.any(images % 1))
    if low < -slack or high > white + slack or fits_neither:
        raise ValueError(
            f"{origin} has pixels from {low:g} to {high:g}, so its scale is unclear. Save them "
            "before normalising, in [0, 1] or [0, 255]."
        )
    scaled = np.multiply(images, 255 / white, dtype=np.float32)
    return np.rint(scaled, out=scaled).clip(0, 255, out=scaled).astype(np.uint8)


def _as_label_values(labels: NDArray[Any], origin: str) -> NDArray[Any]:
    """Returns a vector of text or of integers."""
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    elif labels.ndim == 2 and labels.dtype.kind in "biuf" and _is_one_hot(labels):
        labels = labels.argmax(axis=1)
    if labels.ndim != 1:
        raise ValueError(f"{origin} has the shape {labels.shape}. Save one class for each image.")
    if labels.dtype.kind in "SU":
        return _as_text(labels)
    whole = labels.dtype.kind in "biu" or (
        labels.dtype.kind == "f" and np.all(np.isfinite(labels) & (labels == np.rint(labels)))
    )
    if not whole:
        raise ValueError(f"{origin} must hold whole numbers or text, with none missing.")
    if np.any(labels < 0):
        raise ValueError(
            f"{origin} has the label {labels.min():g}, which could be a class or mean 'unlabelled'."
            " Number the classes from 0 and leave out unlabelled images."
        )
    return labels.astype(np.int64)


def _is_one_hot(labels: NDArray[Any]) -> bool:
    return bool(np.isin(labels, (0, 1)).all() and np.all(labels.sum(axis=1) == 1))


def _as_text(values: NDArray[Any]) -> NDArray[np.str_]:
    """Decodes bytes as UTF-8, where NumPy's own cast would accept only ASCII."""
    if values.dtype.kind == "S":
        return np.strings.decode(values, "utf-8", "replace")
    return values.astype(str)


def _number_classes(
    labels: Mapping[str, NDArray[Any]], class_names: tuple[str, ...] | None, origin: str
) -> tuple[dict[str, NDArray[np.int32]], tuple[str, ...]]:
    """Returns class indices for each split, and the names that they index."""
    is_text = labels["train"].dtype.kind == "U"
    if any((values.dtype.kind == "U") != is_text for values in labels.values()):
        raise ValueError(f"{origin} has text labels in one split and numbers in another.")
    if class_names is None:
        classes, expected = np.unique(labels["train"]).tolist(), "among the training labels"
    elif len(set(class_names)) < len(class_names):
        raise ValueError(f"The class_names of {origin} hold a name twice.")
    elif is_text:
        classes, expected = list(class_names), "in class_names"
    else:
        classes = list(range(len(class_names)))
        expected = f"an index into the {len(class_names)} class_names, counted from 0"
    index_of = {value: index for index, value in enumerate(classes)}
    indices = {}
    for split, values in labels.items():
        try:
            indices[split] = np.array([index_of[value] for value in values.tolist()], np.int32)
        except KeyError as error:
            raise ValueError(f"The {split} label {error} in {origin} is not {expected}.") from None
    return indices, class_names or tuple(map(str, classes))
