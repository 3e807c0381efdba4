"""`study.json`: what studies have measured on one run."""

import contextlib
import dataclasses
import json
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from transts_jax.core.files import write_text
from transts_jax.core.problems import needs_extra
from transts_jax.experiments.workdir import Workdir

FORMAT_VERSION = 1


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
        with needs_extra("train", "A study"):
            import filelock
        workdir.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(workdir / ".study.lock"):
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


def _checksum(workdir: Path) -> int | None:
    """Tells one training from another by the zip file's own checksum, with no array read."""
    try:
        with zipfile.ZipFile(Workdir(workdir).scores_file) as archive:
            return archive.getinfo("test_logits.npy").CRC
    except (OSError, KeyError, zipfile.BadZipFile):
        return None
