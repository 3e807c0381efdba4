"""From arrays of labels, as people save them, to class indices and class names."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray


def as_label_values(labels: NDArray[Any], origin: str, row: str) -> NDArray[Any]:
    """Returns a vector of text or of integers. In errors, `row` says what has a label."""
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    elif labels.ndim == 2 and labels.dtype.kind in "biuf" and _is_one_hot(labels):
        labels = labels.argmax(axis=1)
    if labels.ndim != 1:
        raise ValueError(f"{origin} has the shape {labels.shape}. Save one class for each {row}.")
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
            f" Number the classes from 0 and leave out unlabelled {row}s."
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
        # Noise may have left no training label of a class that the true labels have.
        seen = np.concatenate([labels[x] for x in ("train", "clean train") if x in labels])
        classes, expected = np.unique(seen).tolist(), "among the training labels"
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
