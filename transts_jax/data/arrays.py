"""Bringing a user's arrays of images and labels, as people save them, to one form."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

_USUAL_CHANNELS = (1, 3, 4)
# Resizing in floating point overshoots the range a little.
_OVERSHOOT = 0.01
# Fractions that peak between 1 and this fit neither [0, 1] nor [0, 255].
_DARKEST_PEAK = 32


def as_pixels(images: NDArray[Any], origin: str) -> NDArray[np.uint8]:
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


def as_label_values(labels: NDArray[Any], origin: str) -> NDArray[Any]:
    """Returns a vector of text or of integers."""
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    elif labels.ndim == 2 and labels.dtype.kind in "biuf" and _is_one_hot(labels):
        labels = labels.argmax(axis=1)
    if labels.ndim != 1:
        raise ValueError(f"{origin} has the shape {labels.shape}. Save one class for each image.")
    if labels.dtype.kind in "SU":
        return as_text(labels)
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


def as_text(values: NDArray[Any]) -> NDArray[np.str_]:
    """Decodes bytes as UTF-8, where NumPy's own cast would accept only ASCII."""
    if values.dtype.kind == "S":
        return np.strings.decode(values, "utf-8", "replace")
    return values.astype(str)


def number_classes(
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
