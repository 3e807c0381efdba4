"""What fine-tuning NPC leaves in a run's directory."""

import dataclasses
import hashlib
import json
import zipfile
import zlib
from pathlib import Path

import numpy as np
from ml_collections import ConfigDict
from numpy.typing import NDArray

from transts_jax.core.files import replace_atomically
from transts_jax.inputs.checks import Floats
from transts_jax.scores import Scores, load_scores

_SETTINGS = ("prior", "strength", "epochs", "batch_size", "learning_rate", "schedule")
_DETAILS = ("test_probs", "predicted_and_true", "row_names", "pictured_rows", "pictures")


@dataclasses.dataclass(frozen=True, eq=False)
class FineTuned:
    """The outcome of NPC as published.

    Attributes:
        scores: Its logits are the logarithms of the uncapped output, for a calibrator to take.
        test_probs: The output as published.
        predicted_and_true: The sum over training rows of H(x)[k, j] · probs[k].
        row_names: For each training row, its file or its position in the data set.
        pictured_rows, pictures: The training rows whose labels are most suspect, and their images.
    """

    scores: Scores
    test_probs: Floats
    predicted_and_true: Floats
    row_names: NDArray[np.str_]
    pictured_rows: NDArray[np.intp]
    pictures: NDArray[np.uint8]

    def save(self, folder: Path) -> None:
        """Writes the scores last, since they mark the work as finished."""
        with replace_atomically(folder / "details.npz") as file:
            np.savez_compressed(file, **{name: getattr(self, name) for name in _DETAILS})
        self.scores.save(folder / "scores.npz")


def npc_folder(config: ConfigDict, workdir: Path, scores: Scores) -> Path:
    """Names a folder by the classifier and NPC's settings, so that neither can go stale."""
    settings = [config.npc[name] for name in _SETTINGS]
    identity = json.dumps(settings).encode() + scores.val_logits.tobytes()
    return workdir / "npc" / f"{config.npc.prior}-{hashlib.sha256(identity).hexdigest()[:8]}"


def load_fine_tuned(folder: Path) -> FineTuned | None:
    """Returns what `FineTuned.save` wrote, or None if it has not finished."""
    scores, details = folder / "scores.npz", folder / "details.npz"
    if not (scores.exists() and details.exists()):
        return None
    try:
        with np.load(details, allow_pickle=False) as stored:
            arrays = {name: stored[name] for name in _DETAILS}
    except (ValueError, KeyError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise ValueError(f"{details} is damaged. Remove it, and it will be made again.") from error
    return FineTuned(load_scores(scores), **arrays)
