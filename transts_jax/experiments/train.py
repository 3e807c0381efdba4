"""Training the classifier that a config describes."""

import jax
from ml_collections import ConfigDict

from transts_jax.core.progress import say
from transts_jax.experiments.noisy_data import load_noisy_data
from transts_jax.models import MODELS
from transts_jax.scores import Scores
from transts_jax.training.devices import AXIS
from transts_jax.training.loop import Loop
from transts_jax.training.methods import TRAINERS
from transts_jax.training.network import Network
from transts_jax.training.optimizers import create_optimizer, create_schedule


def _create_network(config: ConfigDict, num_classes: int, num_rows: int) -> Network:
    train = config.train
    if train.epochs < 1:
        raise ValueError(f"train.epochs must be at least 1, not {train.epochs}.")
    if not 0 < train.batch_size <= num_rows:
        raise ValueError(f"train.batch_size must be from 1 to the {num_rows} training rows.")
    size = {} if config.model.width is None else {"width": config.model.width}
    model = MODELS[config.model.name](num_classes=num_classes, axis_name=AXIS, **size)
    schedule = create_schedule(
        train.schedule,
        train.learning_rate,
        epochs=train.epochs,
        steps_per_epoch=num_rows // train.batch_size,
        milestones=train.milestones,
        warmup=train.warmup,
    )
    optimizer = create_optimizer(
        train.optimizer,
        schedule,
        momentum=train.momentum,
        weight_decay=train.weight_decay,
        clip_norm=train.clip_norm,
    )
    return Network(model, optimizer)


def train_classifier(config: ConfigDict) -> Scores:
    """Trains on noisy labels, and returns the last epoch's scores with the best epoch's."""
    data_key, train_key = jax.random.split(jax.random.key(config.seed))
    data = load_noisy_data(config, data_key)
    network = _create_network(config, len(data.class_names), len(data.train))
    loop = Loop(TRAINERS[config.train.method](network), config.train.batch_size)
    trained = loop.train(train_key, data.train, data.val, config.train.epochs)
    say(f"The estimator is epoch {trained.best_epoch + 1}, the best on the noisy validation labels")
    return Scores(
        val_logits=loop.predict(trained.state, data.val),
        val_labels=data.val.labels,
        test_logits=loop.predict(trained.state, data.test),
        test_labels=data.test.labels,
        val_estimator_logits=loop.predict(trained.best_state, data.val),
        val_clean_labels=data.val_clean_labels,
        true_transition=data.true_transition,
        class_names=data.class_names,
    )
