"""Single steps of a linear classifier under SGD, whose gradients are easy to write down."""

import jax
import numpy as np
import optax
from scipy.special import softmax

from transts_jax.models import MODELS
from transts_jax.training.devices import AXIS
from transts_jax.training.losses import LOSSES
from transts_jax.training.network import Network
from transts_jax.training.trainer import Batch, EpochEnd

K, ROWS, RATE, KEY = 3, 10, 0.5, jax.random.key(0)
_rng = np.random.default_rng(0)
IMAGES = _rng.standard_normal((ROWS, 2, 2, 1)).astype("f4")
INPUTS = IMAGES.reshape(ROWS, -1).astype(float)
LABELS = _rng.integers(K, size=ROWS).astype("i4")
ONE_HOT = np.eye(K)[LABELS]
LOGITS = _rng.normal(0, 2, (ROWS, K)).astype("f4")
NOISE = np.float32([[0.7, 0.3, 0.0], [0.1, 0.8, 0.1], [0.0, 0.4, 0.6]])
BASICS = (
    Network(MODELS["mlp"](K, axis_name=AXIS, depth=0), optax.sgd(RATE)),
    LOSSES["cross_entropy"](),
)


def batch_at(epoch=0, labels=LABELS):
    return Batch(IMAGES, labels, np.arange(ROWS), np.int32(epoch), IMAGES, jax.nn.sigmoid(IMAGES))


def on_one_device(function):
    mapped = jax.vmap(function, in_axes=None, axis_name=AXIS, axis_size=1)
    return jax.jit(lambda *arguments: jax.tree.map(lambda x: x[0], mapped(*arguments)))


def first_state(stage):
    return stage.init(KEY, IMAGES, LABELS)


def step(stage, state, epoch=0, labels=LABELS):
    return jax.device_get(on_one_device(stage.step)(state, batch_at(epoch, labels), KEY))


def ended(epoch, **on_train):
    return EpochEnd(epoch, LOGITS, LABELS, LABELS, None, lambda *_: on_train)


def kernel(network):
    return np.asarray(network.params["head"]["kernel"], float)


def probs_of(network):
    return softmax(INPUTS @ kernel(network) + np.asarray(network.params["head"]["bias"]), axis=1)


def losses_of(network):
    return -np.log(probs_of(network)[np.arange(ROWS), LABELS])


def assert_stepped(before, after, targets=ONE_HOT, weights=1 / ROWS):
    """That the step descended the weighted cross-entropy against these targets."""
    slope = INPUTS.T @ (np.reshape(weights, (-1, 1)) * (probs_of(before) - targets))
    np.testing.assert_allclose(kernel(after), kernel(before) - RATE * slope, atol=1e-5)
