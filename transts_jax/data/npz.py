"""A user's own images or features, and their labels, as arrays in one .npz file."""

import functools
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.npyio import NpzFile
from numpy.typing import NDArray

from transts_jax.data import published
from transts_jax.data.arrays import NamedArrays, dataset_of
from transts_jax.data.dataset import Dataset, Source

_ADVICE = (
    "Write one with numpy.savez(path, train_images=..., train_labels=...), or with "
    "train_features in place of the images, and pass it as --config.data.dir."
)
_DAMAGE = (zipfile.BadZipFile, EOFError, zlib.error, ValueError)


def load(source: Source) -> Dataset:
    """Reads the file that `data.dir` names, or the only .npz file in that folder."""
    source.refuse_unused("npz")
    path = _find(source.required_folder("npz", _ADVICE))
    with path.open("rb") as stream:
        try:
            file = NpzFile(stream, allow_pickle=False)
        except _DAMAGE as error:
            raise ValueError(f"{path} is damaged, or is not an .npz file. {_ADVICE}") from error
        return dataset_of(NamedArrays(file.files, functools.partial(_read, file, path), str(path)))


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


def _read(file: NpzFile, path: Path, key: str) -> NDArray[Any]:
    try:
        return np.asarray(file[key])
    except _DAMAGE as error:
        raise ValueError(
            f"{key} in {path} holds Python objects, which could run code when read, or is damaged "
            f"({error}). Save it again, with text as numpy.asarray(values, dtype=str) and images "
            "or features as one array of numbers."
        ) from error
