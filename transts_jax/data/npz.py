"""A user's own images and labels, as arrays in one .npz file."""

import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.npyio import NpzFile
from numpy.typing import NDArray

from transts_jax.data import arrays, own_data, published
from transts_jax.data.dataset import Dataset, Split
from transts_jax.data.source import Source

_ADVICE = (
    "Write one with numpy.savez(path, train_images=..., train_labels=...) and pass it as "
    "--config.data.dir."
)
_DAMAGE = (zipfile.BadZipFile, EOFError, zlib.error, ValueError)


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
            images[split] = arrays.as_pixels(
                _read(file, images_key, path), f"{images_key} in {path}"
            )
            labels[split] = arrays.as_label_values(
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
            class_names = tuple(arrays.as_text(_read(file, "class_names", path)).ravel().tolist())
    indices, class_names = arrays.number_classes(labels, class_names, str(path))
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
        if "allow_pickle" in str(error):
            raise ValueError(
                f"{key} in {path} holds Python objects, which could run code when read. Save text "
                "as numpy.asarray(values, dtype=str), and images as one array of numbers."
            ) from None
        raise ValueError(f"{key} in {path} is damaged ({error}). Save it again.") from error
