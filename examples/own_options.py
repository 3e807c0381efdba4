"""Your own calibrator, trainer, loss and kind of noise, each with an option.

Importing this file registers them, so that their names work wherever the built-in ones do:

    python calibrate.py --import=examples/own_options.py --config=configs/digits.py:quick \\
        --config.noise.kind=nearby --config.noise.reach=3 \\
        --config.train.loss=poly --config.loss.epsilon=2 \\
        --config.train.method=hard_bootstrap --config.method.prediction_share=0.3 \\
        --config.calibrate.methods=spread --config.calibrate.options.power=2

docs/extending.md explains each part.
"""

import dataclasses
from typing import Annotated

import jax
import jax.numpy as jnp
import optax

from transts_jax import functional
from transts_jax.calibrators import METHODS, Fitted, Method
from transts_jax.noise import NOISE_KINDS
from transts_jax.options import between, whole_number
from transts_jax.training.losses import LOSSES, Loss
from transts_jax.training.methods import TRAINERS
from transts_jax.training.methods.standard import Standard
from transts_jax.training.network import whole_batch


def divide_by_spread(logits, power):
    return logits / (logits.std(axis=1, keepdims=True) + 1e-6) ** power


def fit_spread(
    logits, labels, transition=None, *, weights=None, power: Annotated[float, between(0, 2)] = 1.0
):
    """TransTS on logits that are divided by a power of their spread in each row."""
    divided = divide_by_spread(logits, power)
    fit = functional.fit_temperature(divided, labels, transition, weights=weights)
    params = {"scale": 1 / fit.temperature, "power": jnp.asarray(power)}
    return Fitted(params, {"converged": fit.converged})


def apply_spread(params, logits):
    return jax.nn.softmax(params["scale"] * divide_by_spread(logits, params["power"]))


@dataclasses.dataclass(frozen=True, eq=False)
class HardBootstrap(Standard):
    """Takes the network's own prediction as the label for a share of the loss."""

    prediction_share: Annotated[float, between(0, 1)] = 0.2

    def step(self, state, batch, key):
        labels, share = whole_batch(batch.labels), self.prediction_share

        def loss(logits):
            given = self.loss(logits, labels, state.loss)
            predicted = self.loss(logits, logits.argmax(axis=1), state.loss)
            return ((1 - share) * given + share * predicted).mean()

        network, value, _ = self.network.update(state.network, batch.images, key, loss)
        return state._replace(network=network), {"loss": value}


@dataclasses.dataclass(frozen=True)
class Poly(Loss):
    """Cross-entropy, plus `epsilon` times the probability that the other classes get."""

    epsilon: Annotated[float, between(-1)] = 1.0

    def __call__(self, logits, labels, state):
        cross_entropy = optax.softmax_cross_entropy_with_integer_labels(logits, labels)
        return cross_entropy + self.epsilon * (1 - jnp.exp(-cross_entropy))


def nearby(key, data, rate, *, reach: Annotated[int, whole_number(1)] = 2):
    """With probability `rate`, a label becomes one of the next `reach` classes."""
    flip_key, step_key = jax.random.split(key)
    flipped = jax.random.bernoulli(flip_key, rate, data.labels.shape)
    steps = jax.random.randint(step_key, data.labels.shape, 1, reach + 1)
    return jnp.where(flipped, (data.labels + steps) % data.num_classes, data.labels)


METHODS.register(
    "spread", Method(fit_spread, apply_spread, default_estimator="anchor", keeps_top_class=True)
)
TRAINERS.register("hard_bootstrap", HardBootstrap)
LOSSES.register("poly", Poly)
NOISE_KINDS.register("nearby", nearby)
