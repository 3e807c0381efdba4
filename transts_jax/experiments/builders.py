"""From a config to the parts of a run: their options, the data set and the training method."""

import dataclasses
import difflib
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from ml_collections import ConfigDict
from numpy.typing import NDArray

from transts_jax.core.names import NameTable
from transts_jax.data import DATASETS, Dataset, Preprocessing, Source, Split
from transts_jax.experiments.config_files import own_options
from transts_jax.models import MODELS, Classifier
from transts_jax.noise.generators import options_of_kind
from transts_jax.options import Option, options_of, share_options
from transts_jax.training.devices import AXIS, check_batch_size
from transts_jax.training.losses import LOSSES, Loss
from transts_jax.training.methods import TRAINERS
from transts_jax.training.methods.relabelling import Starred
from transts_jax.training.network import Network, create_optimizer, create_schedule
from transts_jax.training.stages import TrainingMethod

_LEAST_NPC_STEPS = 1000
_DTYPES = NameTable("train.dtype", {"float32": jnp.float32, "bfloat16": jnp.bfloat16})
# In each section, the fields that are not options of the chosen part.
_NOT_OPTIONS = {
    "noise": ("kind", "rate", "matrix", "classifier_epochs"),
    "model": ("name", "pretrained"),
}


class PartOptions(NamedTuple):
    """The checked options that a config gives to each of its parts.

    Attributes:
        trainers: Those of `train.method`, and then those of `train.post_processor` if it is set.
    """

    noise: dict[str, Any]
    model: dict[str, Any]
    loss: dict[str, Any]
    trainers: list[dict[str, Any]]


def check_parts(config: ConfigDict) -> PartOptions:
    """Returns each part's options. Raises on a part that is unknown, or an option that it lacks."""
    train, kind, network = config.train, config.noise.kind, config.model.name
    (loss,) = _share(config, "loss", train.loss, options_of(LOSSES[train.loss], after=0))
    (model,) = _share(config, "model", network, _model_options(network))
    (noise,) = _share(config, "noise", kind, options_of_kind(kind))
    names = trainer_names(config)
    trainers = _share(config, "method", "+".join(names), *map(_trainer_options, names))
    if own_options(config, "estimator.model"):
        estimator = config.estimator.model.name or network
        _share(config, "estimator.model", estimator, _model_options(estimator))
    return PartOptions(noise, model, loss, trainers)


def trainer_names(config: ConfigDict) -> list[str]:
    """Returns the name of the training method, and then that of its post-processor if any."""
    return [x for x in (config.train.method, config.train.post_processor) if x is not None]


def _trainer_options(name: str) -> dict[str, Option]:
    """They follow the network and the loss. `epochs` is the run's to set."""
    return {x: option for x, option in options_of(TRAINERS[name], after=2).items() if x != "epochs"}


def _model_options(name: str) -> dict[str, Option]:
    """They are its fields beyond those that every `Classifier` has."""
    common = {field.name for field in dataclasses.fields(Classifier)}
    return {x: option for x, option in options_of(MODELS[name], after=0).items() if x not in common}


def _share(
    config: ConfigDict, section: str, part: str, *declared: dict[str, Option]
) -> list[dict[str, Any]]:
    """Shares the fields that are set in a section among the parts that declare them."""
    fixed = _NOT_OPTIONS.get(section.removeprefix("estimator."), ())
    fields = config[section].to_dict()
    given = {name: x for name, x in fields.items() if x is not None and name not in fixed}
    accepted = list(dict.fromkeys(name for options in declared for name in options))
    what = f"The {section} {part!r}"
    if unused := [name for name in given if name not in accepted]:
        nearest = difflib.get_close_matches(unused[0], [*fixed, *accepted], n=1, cutoff=0.75)
        raise ValueError(
            f"{what} has no use for {section}.{unused[0]}. Its options: "
            f"{', '.join(accepted) or 'none'}."
            + (f" Did you mean {section}.{nearest[0]}?" if nearest else "")
        )
    return share_options(given, what, *declared, prefix=f"{section}.")


def load_dataset(config: ConfigDict) -> Dataset:
    """Loads the data set that the config names."""
    data = config.data
    folder = None if data.dir is None else Path(data.dir)
    dataset = DATASETS[data.name](Source(folder, data.label_set, data.image_size))
    if data.max_rows is None:
        return dataset
    if data.max_rows < 1:
        raise ValueError(f"data.max_rows must be at least 1, not {data.max_rows}.")

    def subset(split: Split) -> NDArray[np.integer]:
        return np.sort(jax.random.permutation(jax.random.key(0), len(split))[: data.max_rows])

    kept, clean, val_rows = subset(dataset.train), dataset.train_clean_labels, dataset.val_rows
    return dataclasses.replace(
        dataset,
        train=dataset.train.take(kept),
        test=dataset.test.take(subset(dataset.test)),
        train_clean_labels=None if clean is None else clean[kept],
        val_rows=None if val_rows is None else np.flatnonzero(np.isin(kept, val_rows)),
    )


def create_model(config: ConfigDict, num_classes: int) -> Classifier:
    """Builds the architecture that the config names."""
    options = check_parts(config).model
    if small := [name for name in ("depth", "width") if options.get(name, 1) < 1]:
        raise ValueError(f"model.{small[0]} must be at least 1.")
    create, dtype = MODELS[config.model.name], _DTYPES[config.train.dtype]
    return create(num_classes=num_classes, axis_name=AXIS, dtype=dtype, **options)


def _create_optimizer(train: ConfigDict, loss: Loss, num_rows: int) -> optax.GradientTransformation:
    if train.epochs < 1:
        raise ValueError(f"train.epochs must be at least 1, not {train.epochs}.")
    if not 0 < train.batch_size <= num_rows:
        raise ValueError(
            f"The batch size must be from 1 to the {num_rows} training rows, not "
            f"{train.batch_size}. Set --config.train.batch_size."
        )
    for field in ("learning_rate", "weight_decay", "clip_norm", "momentum"):
        if not train[field] >= 0:
            raise ValueError(f"train.{field} must be at least 0, not {train[field]}.")
    for field, shares in {"milestones": train.milestones, "warmup": [train.warmup]}.items():
        if not all(0 <= share <= 1 for share in shares):
            raise ValueError(
                f"train.{field} takes shares of the run, from 0 to 1, not {train[field]}."
            )
    schedule = create_schedule(
        train.schedule,
        train.learning_rate,
        epochs=train.epochs,
        steps_per_epoch=num_rows // train.batch_size,
        milestones=train.milestones,
        warmup=train.warmup,
    )
    summed = NameTable("train.reduction", {"mean": False, "published": loss.summed})
    return create_optimizer(
        train.optimizer,
        schedule,
        momentum=train.momentum,
        weight_decay=train.weight_decay,
        clip_norm=train.clip_norm,
        gradient_scale=train.batch_size if summed[train.reduction] else 1,
    )


def create_method(config: ConfigDict, num_classes: int, num_rows: int) -> TrainingMethod:
    """Builds the training method for a split of `num_rows`. It compiles nothing yet."""
    train, options = config.train, check_parts(config)
    loss = LOSSES[train.loss](**options.loss)
    model = create_model(config, num_classes)

    def network(reduction: str) -> Network:
        def recipe(**changes: Any) -> optax.GradientTransformation:
            fields = train.to_dict() | {"reduction": reduction} | changes
            return _create_optimizer(ConfigDict(fields), loss, num_rows)

        return Network(model, recipe(), config.model.pretrained, recipe)

    as_configured = network(train.reduction)
    check_batch_size(train.batch_size)
    methods = [
        TRAINERS[name](as_configured, loss, **own)
        for name, own in zip(trainer_names(config), options.trainers, strict=True)
    ]
    # The published reduction belongs to `train.loss`, so another objective stays a mean.
    methods = [
        x if x.uses_loss else dataclasses.replace(x, network=network("mean")) for x in methods
    ]
    return Starred(as_configured, loss, *methods) if methods[1:] else methods[0]


def npc_epochs(npc: ConfigDict, num_rows: int) -> int:
    """How long NPC is fine-tuned. The paper's 10 epochs are too few steps on a small data set."""
    return npc.epochs or max(10, -(-_LEAST_NPC_STEPS // (num_rows // npc.batch_size)))


def create_npc_network(config: ConfigDict, num_classes: int, num_rows: int) -> Network:
    """Builds the classifier's architecture with the optimiser that fine-tunes it for NPC."""
    npc = config.npc
    if (npc.epochs is not None and npc.epochs < 1) or not npc.learning_rate > 0:
        raise ValueError("npc.epochs and npc.learning_rate must be positive.")
    if not 0 < npc.batch_size <= num_rows:
        raise ValueError(f"npc.batch_size must be from 1 to the {num_rows} training rows.")
    check_batch_size(npc.batch_size)
    steps = num_rows // npc.batch_size
    rate = create_schedule(
        npc.schedule, npc.learning_rate, epochs=npc_epochs(npc, num_rows), steps_per_epoch=steps
    )
    model = create_model(config, num_classes)
    return Network(model, create_optimizer("adam", rate))


def create_preprocessing(config: ConfigDict) -> Preprocessing:
    """Builds what turns pixels into a network's input."""
    fields = [field.name for field in dataclasses.fields(Preprocessing)]
    return Preprocessing(**{name: config.data[name] for name in fields})
