"""Fine-tuning NPC on a run's classifier."""

import os
from pathlib import Path
from typing import Any

import jax
import numpy as np
from ml_collections import ConfigDict
from scipy.special import softmax

from transts_jax.api.npc_fitting import check_strength
from transts_jax.core.progress import say
from transts_jax.correction import model, rank_suspects
from transts_jax.data.image_files import ImageFiles
from transts_jax.experiments import builders
from transts_jax.experiments.noisy_data import NoisyData
from transts_jax.experiments.npc_folder import FineTuned, load_fine_tuned
from transts_jax.experiments.npc_rows import prior_of
from transts_jax.experiments.train import exclusive, fit_method, prepare_data
from transts_jax.report.corrections import NUM_SUSPECTS_SHOWN
from transts_jax.scores import Scores
from transts_jax.training import hosts
from transts_jax.training.loop import Loop
from transts_jax.training.npc import NPC, NPCState

_LARGEST_PICTURE = 128


def fine_tune(config: ConfigDict, workdir: Path, scores: Scores, folder: Path) -> FineTuned:
    """Trains NPC in `folder`, or resumes it, for the classifier in `workdir`."""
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
        loop = Loop(trainer, builders.create_preprocessing(config), config.npc.batch_size)
        run = loop.train(
            jax.random.fold_in(jax.random.key(config.seed), 2),
            data.train,
            data.val,
            epochs=builders.npc_epochs(config.npc, len(data.train)),
            workdir=folder,
            checkpoint_minutes=config.record.checkpoint_minutes,
        )
        fine_tuned = _outcome(loop, run.state, data, scores)
        hosts.on_first(fine_tuned.save, folder)
    return fine_tuned


def _outcome(loop: Loop, state: NPCState, data: NoisyData, classifier: Scores) -> FineTuned:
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
    shown = suspects[:NUM_SUSPECTS_SHOWN]
    stride = -(-max(images.shape[1:3]) // _LARGEST_PICTURE)
    joint = model.predicted_and_true(state.heads, features["train"], probs["train"])
    return FineTuned(
        scores=Scores(**arrays, **data.for_scores),
        test_probs=corrected["test"],
        predicted_and_true=np.asarray(joint),
        row_names=names,
        pictured_rows=shown,
        pictures=images[shown][:, ::stride, ::stride],
    )
