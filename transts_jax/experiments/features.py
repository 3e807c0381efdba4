"""Refusing, before anything is trained, the parts of a config that only images can use."""

import functools

import jax
import jax.numpy as jnp
from ml_collections import ConfigDict

from transts_jax.data import Dataset
from transts_jax.experiments.builders import create_method, create_model, trainer_names
from transts_jax.experiments.config import default_config
from transts_jax.experiments.workdir import estimator_config

_FOR_IMAGES = ("pad", "crop", "flip", "mean", "std")


def check_suits_features(config: ConfigDict, dataset: Dataset) -> None:
    """Raises if the preprocessing, a network or the training method needs images."""
    num_features = dataset.train.images.shape[1]
    but = f"but the data set holds rows of {num_features:,} features"
    defaults = default_config().data
    if fields := [f"data.{x}" for x in _FOR_IMAGES if config.data[x] != defaults[x]]:
        raise ValueError(
            f"The config sets {', '.join(fields)} for images, {but}, which are standardised and "
            "never augmented. Keep the defaults there, or start from configs/features.py."
        )
    for section, run in {"model": config, "estimator.model": estimator_config(config)}.items():
        model = create_model(run, dataset.num_classes)
        rows = jax.ShapeDtypeStruct((1, num_features), jnp.float32)
        # Tracing it asks the network itself, so this also holds for a user's own.
        try:
            jax.eval_shape(functools.partial(model.init, train=False), jax.random.key(0), rows)
        except (ValueError, TypeError, IndexError) as error:
            raise ValueError(
                f"The model {run.model.name!r} needs images, {but}. Set {section}.name to linear "
                f"or mlp, as configs/features.py does. The model's own error: {error}"
            ) from error
        if run.model.pretrained is not None:
            raise ValueError(f"Pretrained weights need images, {but}. Unset {section}.pretrained.")
    # The batch size is checked later, against the rows that remain for training.
    num_rows = max(len(dataset.train), config.train.batch_size)
    if reason := create_method(config, dataset.num_classes, num_rows).needs_images:
        raise ValueError(
            f"{'+'.join(trainer_names(config))} needs images {reason}, {but}. Choose a training "
            "method that can do without them, such as coteaching."
        )
