"""A folder of scores files as an axis, so that a study compares methods without training."""

import contextlib
import hashlib
import re
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from transts_jax.core.files import PathLike
from transts_jax.studies.study import STUDY_FOLDER, Axis, axis


class Repeats(NamedTuple):
    """The files behind one label. A file that is not pooled has the seed None."""

    by_seed: Mapping[int | None, Path]


class ScoresFile(NamedTuple):
    """A file as it was when the study was planned.

    Attributes:
        content: Its hash, under which its outcomes are kept.
    """

    path: Path
    content: str
    test_labels_noisy: bool

    @classmethod
    def at(cls, path: Path) -> "ScoresFile":
        """Never raises: the job that reads a bad file reports it, and the others go on."""
        content, is_noisy = "unreadable", False
        with contextlib.suppress(OSError, KeyError, ValueError, zipfile.BadZipFile, zlib.error):
            with path.open("rb") as file:
                content = hashlib.file_digest(file, "sha256").hexdigest()
            with zipfile.ZipFile(path) as archive, archive.open("test_labels_noisy.npy") as flag:
                is_noisy = bool(np.lib.format.read_array(flag))
        return cls(path, content, is_noisy)

    @property
    def run_name(self) -> str:
        stem = self.path.parent.name if self.path.stem == "scores" else self.path.stem
        return f"{re.sub(r'[^A-Za-z0-9_.-]+', '_', stem)[:100]}-{self.content[:12]}"


def scores_files(
    folder: PathLike, pattern: str = "*.npz", *, pool: str | None = None, name: str = "scores"
) -> Axis:
    """An axis over the scores files of a folder, labelled by their names. Nothing is trained.

    Args:
        folder: A relative one is looked for beside the study file, and then in the working
            directory.
        pattern: Which files, as for `Path.glob`. "*/scores.npz" takes those of a folder of runs.
        pool: The word that stands before the number of a seed. With "seed", `x_seed0.npz` and
            `x_seed1.npz` are repeats of `x`. By default, each file has a label of its own.
        name: What `--only` and the tables call the axis.
    """
    place = _locate(folder)
    if pool is not None and not (isinstance(pool, str) and pool.strip("-_.= ")):
        raise ValueError(f"pool is the word before a seed's number, such as 'seed', not {pool!r}.")
    groups: dict[str, dict[int | None, Path]] = {}
    for path in _files_in(place, pattern):
        label, seed = _without_seed(_label(path, place), pool)
        group = groups.setdefault(label := label or place.name, {})
        if group and (seed is None or None in group or seed in group):
            raise ValueError(
                f"{group.get(seed, next(iter(group.values())))} and {path} would both be "
                f"{label!r}, but their names do not give them different seeds. Rename one."
            )
        group[seed] = path
    if pool and all(None in group for group in groups.values()):
        raise ValueError(
            f"No file in {place} has {pool!r} and then a number in its name, as x_{pool}0.npz has."
        )
    return axis(name, {label: {"scores": Repeats(group)} for label, group in groups.items()})


def _locate(folder: PathLike) -> Path:
    homes = filter(None, [STUDY_FOLDER.get(), Path.cwd()])
    places = dict.fromkeys((home / Path(folder).expanduser()).resolve() for home in homes)
    for place in places:
        if place.is_dir():
            return place
    if any(place.exists() for place in places):
        raise NotADirectoryError(f"{folder} is a file. Give the folder that holds the scores.")
    raise FileNotFoundError(f"There is no folder of scores at {' or '.join(map(str, places))}.")


def _files_in(folder: Path, pattern: str) -> list[Path]:
    if not pattern or Path(pattern).is_absolute():
        raise ValueError(f"The pattern names files in the folder, as *.npz does, not {pattern!r}.")
    # macOS leaves a hidden twin beside each file that it copies.
    files = [x for x in folder.glob(pattern) if not (x.name.startswith(".") or x.is_dir())]
    if not files:
        holds_runs = any(folder.glob("*/scores.npz"))
        hint = " For the runs in it, use the pattern '*/scores.npz'." if holds_runs else ""
        raise FileNotFoundError(f"{folder} has no file that matches {pattern!r}.{hint}")
    return sorted(files, key=_in_natural_order)


def _in_natural_order(path: Path) -> list[int | str]:
    """Puts noise5 before noise20."""
    parts = re.split(r"(\d+)", str(path.with_suffix("")))
    return [int(part) if place % 2 else part for place, part in enumerate(parts)]


def _label(path: Path, folder: Path) -> str:
    relative = path.relative_to(folder).with_suffix("")
    # Every run's file has the same name, so its folder tells them apart.
    label = relative.as_posix().removesuffix("/scores")
    # A name need not be valid UTF-8, and the tables must be.
    return label.encode(errors="replace").decode()


def _without_seed(label: str, word: str | None) -> tuple[str, int | None]:
    found = list(re.finditer(rf"[-_./ ]?{re.escape(word)}[-_= ]?(\d+)", label)) if word else []
    if not found:
        return label, None
    last = found[-1]
    return (label[: last.start()] + label[last.end() :]).lstrip("-_./ "), int(last[1])
