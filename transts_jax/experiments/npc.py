"""Fine-tuning NPC on a run's classifier, and what that leaves in the run's directory.

The base install can read a finished outcome. Only `fine_tune` imports the training packages.
"""

import hashlib
import json
import os
import zipfile
import zlib
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
from ml_collections import ConfigDict
from scipy.special import softmax

from transts_jax.comparison.npc import prior_of
from transts_jax.core.files import replace_atomically
from transts_jax.core.problems import needs_extra
from transts_jax.core.progress import say
from transts_jax.correction import model, rank_suspects
from transts_jax.correction.analyses import NUM_SUSPECTS_SHOWN, FineTuned
from transts_jax.correction.model import check_strength
from transts_jax.scores import Scores, load_scores
from transts_jax.training import hosts

if TYPE_CHECKING:
    from transts_jax.experiments.splits import NoisyData
    from transts_jax.training.loop import Loop
    from transts_jax.training.npc import NPCState

_SETTINGS = ("prior", "strength", "epochs", "batch_size", "learning_rate", "schedule")
_DETAILS = ("test_probs", "predicted_and_true", "row_names", "pictured_rows", "pictures")
_LARGEST_PICTURE = 128


def npc_folder(config: ConfigDict, workdir: Path, scores: Scores) -> Path:
    """Names a folder by the classifier and NPC's settings, so that neither can go stale."""
    settings = [config.npc[name] for name in _SETTINGS]
    identity = json.dumps(settings).encode() + scores.val_logits.tobytes()
    return workdir / "npc" / f"{config.npc.prior}-{hashlib.sha256(identity).hexdigest()[:8]}"


def _save(fine_tuned: FineTuned, folder: Path) -> None:
    """Writes the scores last, since they mark the work as finished."""
    with replace_atomically(folder / "details.npz") as file:
        np.savez_compressed(file, **{name: getattr(fine_tuned, name) for name in _DETAILS})
    fine_tuned.scores.save(folder / "scores.npz")


def load_fine_tuned(folder: Path) -> FineTuned | None:
    """Returns what `fine_tune` left in the folder, or None if it has not finished."""
    scores, details = folder / "scores.npz", folder / "details.npz"
    if not (scores.exists() and details.exists()):
        return None
    try:
        with np.load(details, allow_pickle=False) as stored:
            arrays = {name: stored[name] for name in _DETAILS}
    except (ValueError, KeyError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise ValueError(f"{details} is damaged. Remove it, and it will be made again.") from error
    return FineTuned(load_scores(scores), **arrays)


def fine_tune(config: ConfigDict, workdir: Path, scores: Scores, folder: Path) -> FineTuned:
    """Trains NPC in `folder`, or resumes it, for the classifier in `workdir`."""
    with needs_extra("train", "Fine-tuning NPC"):
        from transts_jax.experiments import builders
        from transts_jax.experiments.train import exclusive, fit_method, prepare_data
        from transts_jax.training.loop import Loop
        from transts_jax.training.npc import NPC
    data = prepare_data(config, workdir)
    network = builders.create_npc_network(config, data.num_classes, len(data.train))
    method = builders.create_method(config, data.num_classes, len(data.train))
    with exclusive(workdir):
        if finished := hosts.on_first(load_fine_tuned, folder):
            return finished
        classifier = fit_method(method, config, data, workdir)
        say(f"Fine-tuning NPC with the {config.npc.prior} prior in {folder}")
        assert scores.train_logits is not None
        predicted = scores.train_logits.argmax(axis=1).astype(np.int32)
        voted = hosts.on_first(lambda: prior_of(scores, config.npc.prior, config.seed).weights)
        strength = check_strength(config.npc.strength, data.num_classes)
        trainer = NPC(
            network,
            classifier.loop.trainer,
            classifier.state,
            predicted,
            voted,
            strength,
        )
        loop = Loop(trainer, data.preprocessing, config.npc.batch_size)
        run = loop.train(
            jax.random.fold_in(jax.random.key(config.seed), 2),
            data.train,
            data.val,
            epochs=builders.npc_epochs(config.npc, len(data.train)),
            workdir=folder,
            checkpoint_minutes=config.record.checkpoint_minutes,
        )
        fine_tuned = _outcome(loop, run.state, data, scores)
        hosts.on_first(_save, fine_tuned, folder)
    return fine_tuned


def _outcome(loop: "Loop", state: "NPCState", data: "NoisyData", classifier: Scores) -> FineTuned:
    from transts_jax.data import ImageFiles

    arrays: dict[str, Any] = {}
    probs, features, corrected = {}, {}, {}
    for name in ("train", "val", "test"):
        split = getattr(data, name)
        outputs = loop.predict(state, split, ("logits", "embedding"))
        corrected[name], features[name] = np.exp(outputs["logits"]), outputs["embedding"]
        probs[name] = softmax(getattr(classifier, f"{name}_logits"), axis=1)
        uncapped = model.corrected_probs(state.heads, features[name], probs[name], capped=False)
        arrays |= {f"{name}_logits": np.log(uncapped), f"{name}_labels": split.labels}
    images, names = data.train.images, data.rows[: len(data.train)].astype(str)
    if isinstance(images, ImageFiles):
        names = np.array([os.fsdecode(name) for name in images.names])
    suspects = rank_suspects(softmax(arrays["train_logits"], axis=1), data.train.labels)
    shown, pictures = suspects[:0], np.zeros((0, 0, 0, 0), np.uint8)
    if not data.train.holds_features:
        shown = suspects[:NUM_SUSPECTS_SHOWN]
        stride = -(-max(images.shape[1:3]) // _LARGEST_PICTURE)
        pictures = images[shown][:, ::stride, ::stride]
    joint = model.predicted_and_true(state.heads, features["train"], probs["train"])
    return FineTuned(
        scores=Scores(**arrays, **data.for_scores),
        test_probs=corrected["test"],
        predicted_and_true=np.asarray(joint),
        row_names=names,
        pictured_rows=shown,
        pictures=pictures,
    )
