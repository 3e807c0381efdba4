"""Scores: held-out logits with their labels, where training ends and calibration begins.

Their file is an `.npz` without pickles.
"""

import dataclasses
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from transts_jax.core.files import PathLike, replace_atomically
from transts_jax.inputs import checks
from transts_jax.inputs.checks import Floats, Ints

FORMAT_VERSION = 1
_SPLITS = ("val", "test", "train")
_FLAGS = ("test_labels_noisy", "val_in_training")


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Scores:
    """A classifier's outputs on held-out data. Creating one checks and converts its arrays.

    Attributes:
        val_logits: Shape (N, K), to fit calibrators on.
        val_labels: Their observed, noisy labels.
        test_logits: Shape (M, K), to score calibrators on.
        test_labels: Their labels, clean unless `test_labels_noisy`.
        val_estimator_logits: From the cross-entropy network that estimates the noise.
        train_estimator_logits: The same network's logits on the training rows.
        val_clean_labels: Known in simulations only, and read only by oracles.
        train_clean_labels: Likewise. NPC's analyses count what it fixed by them.
        true_transition: The realised noise matrix; likewise.
        val_in_training: Whether the classifier trained on the validation rows too.
        learned_transition: A matrix that the training method learned.
        training_note: What training was given beyond the noisy labels, or estimated.
    """

    val_logits: Floats
    val_labels: Ints
    test_logits: Floats
    test_labels: Ints
    test_labels_noisy: bool = False
    val_in_training: bool = False
    val_estimator_logits: Floats | None = None
    train_estimator_logits: Floats | None = None
    val_clean_labels: Ints | None = None
    true_transition: Floats | None = None
    learned_transition: Floats | None = None
    training_note: str | None = None
    class_names: tuple[str, ...] | None = None
    train_logits: Floats | None = None
    train_labels: Ints | None = None
    train_clean_labels: Ints | None = None
    train_embeddings: Floats | None = None
    val_embeddings: Floats | None = None
    test_embeddings: Floats | None = None

    def __post_init__(self) -> None:
        for name, value in _checked(self.present()).items():
            object.__setattr__(self, name, value)

    @property
    def num_classes(self) -> int:
        return self.val_logits.shape[1]

    def present(self) -> dict[str, Any]:
        """Returns the fields that are not None, by name."""
        return {name: value for name, value in vars(self).items() if value is not None}

    def save(self, path: PathLike, *, logits_dtype: str = "float32") -> None:
        """Writes the file atomically. `logits_dtype="float16"` halves its size."""
        arrays: dict[str, Any] = {
            name: np.asarray(value, logits_dtype if name.endswith("_logits") else None)
            for name, value in self.present().items()
        }
        with replace_atomically(path) as file:
            np.savez_compressed(file, allow_pickle=False, format_version=FORMAT_VERSION, **arrays)


def _checked(given: dict[str, Any]) -> dict[str, Any]:
    num_classes = checks.check_logits(given.get("val_logits"), "val_logits").shape[1]
    class_names = checks.check_class_names(given.get("class_names"), num_classes)
    # A file's numeric labels are always indices, whatever its classes are called.
    class_names = class_names and tuple(class_names)
    result: dict[str, Any] = {"class_names": class_names}
    result |= {name: bool(given[name]) for name in _FLAGS}
    if "training_note" in given:
        result["training_note"] = str(given["training_note"])
    first_of_split: dict[str, tuple[str, int]] = {}
    for name, value in given.items():
        split, content = name.split("_")[0], name.split("_")[-1]
        if content == "transition":
            result[name] = checks.check_transition(value, num_classes, name)
        if split not in _SPLITS or name in _FLAGS:
            continue
        value = checks.as_array(value, name)
        other, num_rows = first_of_split.setdefault(split, (name, len(np.atleast_1d(value))))
        if content == "labels":
            value = checks.check_labels(
                value, num_rows, num_classes, name=name, scores_name=other, class_names=class_names
            )
        elif content == "logits":
            value = checks.check_logits(value, name)
            if value.shape[1] != num_classes:
                raise ValueError(
                    f"{name} has {value.shape[1]} classes but val_logits has {num_classes}."
                )
        else:
            value = checks.as_score_table(value, name)
        checks.check_num_rows(value, name, num_rows, other)
        result[name] = value
    return result


def load_scores(path: PathLike) -> Scores:
    """Reads and checks a scores file. Arrays that the format does not define are ignored."""
    fields = dataclasses.fields(Scores)
    wanted = {"format_version", *(field.name for field in fields)}
    with Path(path).open("rb") as file:
        if not zipfile.is_zipfile(file):
            raise ValueError(f"{path} is not a scores file: it is not a complete .npz archive.")
        file.seek(0)
        try:
            with np.load(file, allow_pickle=False) as archive:
                arrays = {name: archive[name] for name in archive.files if name in wanted}
        except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
            raise ValueError(f"{path} cannot be read: {error}") from error

    version = int(arrays.pop("format_version", FORMAT_VERSION))
    if version > FORMAT_VERSION:
        raise ValueError(
            f"{path} has format_version {version}, but this release reads up to "
            f"{FORMAT_VERSION}. Upgrade transts-jax."
        )
    required = [field.name for field in fields if field.default is dataclasses.MISSING]
    if missing := [name for name in required if name not in arrays]:
        raise ValueError(f"{path} is not a scores file: it lacks {', '.join(missing)}.")
    try:
        return Scores(**arrays)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{path}: {error}") from error
