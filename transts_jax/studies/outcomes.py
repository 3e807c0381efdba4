"""What studies measure on one run, and `study.json`, where they keep it."""

import contextlib
import dataclasses
import functools
import importlib.util
import json
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.special import entr

from transts_jax import api
from transts_jax.core.files import write_text
from transts_jax.core.problems import quietly
from transts_jax.experiments.workdir import Workdir
from transts_jax.inputs.conversion import TO_PROBS
from transts_jax.metrics.table import METRICS
from transts_jax.report import Result
from transts_jax.scores import Scores

FORMAT_VERSION = 1
# What a cell can show. Most of those beyond `evaluate`'s need a simulation's clean labels.
MEASURES = (
    *METRICS,
    "temperature",
    "overconfidence",
    "temperature_gap",
    "matrix_error",
    "entropy",
    "true_class_prob",
    "wrong_label_prob",
    "true_class_nll",
    "wrong_label_nll",
)


def measures_of(result: Result, scores: Scores) -> dict[str, float]:
    """Returns those of `MEASURES` that are defined for the result."""
    found = {name: x for name, x in result.values.items() if name in MEASURES and x is not None}
    if result.curves:
        found["overconfidence"] = result.curves.mean_confidence - found["accuracy"]
    calibrator = result.calibrator
    if result.corrects_classes or (calibrator and calibrator.top_label_only):
        return found
    if calibrator and calibrator.temperature and scores.val_clean_labels is not None:
        found["temperature_gap"] = abs(calibrator.temperature / _clean_temperature(scores) - 1)
    if calibrator and calibrator.transition is not None and scores.true_transition is not None:
        found["matrix_error"] = np.diag(calibrator.transition - scores.true_transition).mean()
    return found | _on_validation_rows(calibrator, scores)


@functools.lru_cache(maxsize=1)
def _clean_temperature(scores: Scores) -> float:
    with quietly():
        clean = api.fit(scores.val_logits, scores.val_clean_labels, method="temperature")
    assert clean.temperature is not None
    return clean.temperature


def _on_validation_rows(calibrator: api.Calibrator | None, scores: Scores) -> dict[str, float]:
    logits, given, clean = scores.val_logits, scores.val_labels, scores.val_clean_labels
    probs = calibrator.predict_proba(logits) if calibrator else TO_PROBS["logits"](logits, "logits")
    found = {"entropy": entr(probs).sum(axis=1).mean()}
    if clean is not None and len(wrong := np.flatnonzero(given != clean)):
        for name, labels in {"true_class": clean, "wrong_label": given}.items():
            chosen = np.maximum(probs[wrong, labels[wrong]], np.finfo(np.float32).tiny)
            found |= {f"{name}_prob": chosen.mean(), f"{name}_nll": -np.log(chosen).mean()}
    return found


class Outcome(NamedTuple):
    """How one calibrator did. One that failed has no values, and its reason among the notes.

    Attributes:
        reliability: The fields of a `Diagram`.
        transition: The matrix that it was fitted through.
    """

    values: dict[str, float]
    notes: list[str]
    reliability: list[list[float]] | None = None
    transition: list[list[float]] | None = None


@dataclasses.dataclass
class Outcomes:
    """The outcomes of one run, by `Request.key`.

    Attributes:
        seconds: How long its training took, if a study saw all of it.
        failure: Why the last attempt at the run ended early.
    """

    workdir: Path
    by_key: dict[str, Outcome] = dataclasses.field(default_factory=dict)
    seconds: float | None = None
    failure: str | None = None
    _checksum: int | None = None

    @classmethod
    def load(cls, workdir: Path) -> "Outcomes":
        """Reads them. Those of other scores are dropped, and those of deleted scores are kept."""
        path, checksum = workdir / "study.json", _checksum(workdir)
        if not path.exists():
            return cls(workdir, _checksum=checksum)
        try:
            stored = json.loads(path.read_bytes())
            if stored["format_version"] > FORMAT_VERSION:
                raise OSError(f"{path} is from a later release. Upgrade transts-jax.")
            by_key = {key: Outcome(**fields) for key, fields in stored["outcomes"].items()}
            loaded = cls(workdir, by_key, stored["seconds"], stored["failure"], stored["checksum"])
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise ValueError(f"{path} is damaged. Remove it, and it will be made again.") from error
        if checksum in (None, loaded._checksum):
            return loaded
        return cls(workdir, failure=loaded.failure, _checksum=checksum)

    @classmethod
    @contextlib.contextmanager
    def editing(cls, workdir: Path) -> Iterator["Outcomes"]:
        """Loads and then saves them under a lock, since two studies may share the run."""
        workdir.mkdir(parents=True, exist_ok=True)
        with _lock(workdir / ".study.lock"):
            yield (outcomes := cls.load(workdir))
            outcomes.save()

    def has(self, key: str) -> bool:
        """Whether that calibrator has been scored, and did not fail."""
        return key in self.by_key and bool(self.by_key[key].values)

    def save(self) -> None:
        stored = {
            "format_version": FORMAT_VERSION,
            "checksum": self._checksum,
            "seconds": self.seconds,
            "failure": self.failure,
            "outcomes": {key: outcome._asdict() for key, outcome in self.by_key.items()},
        }
        write_text(self.workdir / "study.json", json.dumps(stored, allow_nan=False) + "\n")


def _lock(path: Path) -> contextlib.AbstractContextManager[object]:
    # The base install has no filelock. It trains nothing, so a lost update costs only a fit.
    if importlib.util.find_spec("filelock") is None:
        return contextlib.nullcontext()
    import filelock

    return filelock.FileLock(path)


def _checksum(workdir: Path) -> int | None:
    """Tells one training from another by the zip file's own checksum, with no array read."""
    try:
        with zipfile.ZipFile(Workdir(workdir).scores_file) as archive:
            return archive.getinfo("test_logits.npy").CRC
    except (OSError, KeyError, zipfile.BadZipFile):
        return None
