"""The networks that a run needs beside its classifier. Each is an ordinary run, shared by all."""

import contextlib
import copy
import json
import os
from pathlib import Path

from ml_collections import ConfigDict

from transts_jax.core.progress import say
from transts_jax.experiments.config import default_config
from transts_jax.experiments.training_fields import changes
from transts_jax.experiments.workdir import Workdir
from transts_jax.scores import Scores


def estimator_config(config: ConfigDict) -> ConfigDict:
    """Returns the config of the cross-entropy run that estimates the noise for `config`."""
    derived, defaults = copy.deepcopy(config), default_config()
    derived.train.method, derived.train.loss = defaults.train.method, defaults.train.loss
    derived.train.post_processor = None
    derived.loss, derived.estimator = defaults.loss, defaults.estimator
    # Another architecture does not inherit the classifier's size or weights.
    if config.estimator.model.name is not None:
        derived.model = defaults.model
    for section in ("model", "train"):
        given = config.estimator[section].items()
        derived[section].update({name: value for name, value in given if value is not None})
    for section in ("method", "npc", "calibrate", "sweep"):
        derived[section] = defaults[section]
    derived.record.train_predictions = derived.record.embeddings = False
    return derived


def needs_separate_estimator(config: ConfigDict) -> bool:
    """Whether the estimator is another network than the classifier."""
    differing = changes(config, estimator_config(config))
    return config.estimator.separate and any(not x.startswith("estimator.") for x in differing)


def sridn_config(config: ConfigDict) -> ConfigDict:
    """Returns the config of the run on clean labels whose doubts choose SRIDN's wrong labels."""
    derived = estimator_config(config)
    derived.noise = default_config().noise
    derived.noise.kind, derived.noise.rate = "none", 0.0
    derived.train.epochs = config.noise.classifier_epochs
    derived.record.train_predictions = True
    return derived


def shared_folder(config: ConfigDict, workdir: Path) -> Path:
    """Returns the folder in which a run keeps its auxiliary runs."""
    if config.estimator.dir is not None:
        return Path(config.estimator.dir).expanduser()
    parent = workdir.resolve().parent
    unwritable = parent.exists() and not os.access(parent, os.W_OK)
    return (workdir if unwritable else parent) / "estimators"


def find_neighbour(config: ConfigDict, fingerprint: str, workdir: Path) -> Scores | None:
    """Returns the scores of a finished run of `config` that lies beside `workdir`, if any."""
    for record in sorted(workdir.resolve().parent.glob("*/run.json")):
        # Any other run, or another program's file, fails one of these steps.
        with contextlib.suppress(ValueError, OSError, KeyError, TypeError, AttributeError):
            theirs = copy.deepcopy(config)
            theirs.estimator.update(json.loads(record.read_bytes())["config"]["estimator"])
            scores = Workdir(record.parent).finished_scores(theirs, fingerprint)
            if scores and not needs_separate_estimator(theirs):
                say(f"Reusing {record.parent}")
                return scores
    return None
