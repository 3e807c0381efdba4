"""Very short runs of every method. As a script, it saves their logits, for another device count."""

import sys
from pathlib import Path

import flax.linen as nn
import jax
import numpy as np
import optax

from transts_jax.data import DATASETS, Preprocessing, Source, Split
from transts_jax.models import Classifier
from transts_jax.training.devices import AXIS
from transts_jax.training.losses import LOSSES
from transts_jax.training.methods import TRAINERS
from transts_jax.training.methods.relabelling import Starred
from transts_jax.training.network import Network
from transts_jax.training.stages import Stages

_DIGITS = DATASETS["digits"](Source()).train
_CLEAN = _DIGITS.take(np.flatnonzero(_DIGITS.labels < 3)[:192])
_NOISY = Split(_CLEAN.images, np.int32((_CLEAN.labels + (np.arange(192) % 4 == 0)) % 3))
TRAIN, VAL = _NOISY.take(slice(128)), _NOISY.take(slice(128, None))
EPOCHS, STEPS_PER_EPOCH = 4, 4
OPTIONS = {
    **{name: {"noise_rate": 0.25} for name in ("coteaching", "jocor", "rel")},
    "causalnl": {"noise_rate": 0.25, "vae_width": 1, "vae_side": 4, "latent_size": 2},
    "early_stopping": {"patience": 3},
    "mlc": {"clean_rows": 16},
    "t_revision": {"revision_rate": 1e-4},
}
NAMES = [*TRAINERS, "lrt*"]


class Tiny(Classifier):
    """Has batch statistics and dropout, which could each depend on how the batch is divided."""

    @nn.compact
    def __call__(self, images, *, train):
        x = self.dense(images.reshape(len(images), -1), 8, name="dense")
        x = nn.tanh(self.batch_norm(x, train=train, name="norm"))
        return self.head(self.dropout(x, 0.2, train=train, name="dropout"))


BASICS = Network(Tiny(3, axis_name=AXIS), optax.sgd(0.1, 0.5)), LOSSES["cross_entropy"]()


def method_named(name):
    if name.endswith("*"):
        return Starred(*BASICS, method_named("standard"), method_named(name[:-1]))
    return TRAINERS[name](*BASICS, **OPTIONS.get(name, {}))


def stages_in(workdir, train=TRAIN):
    return Stages(
        key=jax.random.key(0),
        train=train,
        val=VAL,
        preprocessing=Preprocessing((0.5,), (0.5,), pad=1),
        batch_size=len(TRAIN) // STEPS_PER_EPOCH,
        epochs=EPOCHS,
        workdir=workdir,
        clean_labels=_CLEAN.labels[: len(TRAIN)],
    )


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    logits = {
        x: method_named(x).fit(stages_in(folder / x.replace("*", "_"))).logits(VAL) for x in NAMES
    }
    np.savez(folder / "logits.npz", num_devices=jax.device_count(), **logits)
