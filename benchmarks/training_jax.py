"""This project's side of `training.py`: the step that the training loop runs."""

import jax
import jax.numpy as jnp
import numpy as np
import optax

from transts_jax.models import MODELS
from transts_jax.training import devices
from transts_jax.training.network import Network, whole_batch


class JaxTraining:
    """`Network.update` under `pmap`, with donation, on one device."""

    def __init__(self, name, images, labels, *, num_classes, dtype):
        model = MODELS[name](num_classes, dtype=jnp.dtype(dtype), axis_name=devices.AXIS)
        network = Network(model, optax.sgd(0.01, momentum=0.9))

        def step(state, images, labels, key):
            def loss(logits):
                losses = optax.softmax_cross_entropy_with_integer_labels
                return losses(logits, whole_batch(labels)).mean()

            return network.update(state, images, key, loss)[:2]

        self._step = jax.pmap(step, devices.AXIS, in_axes=(0, 0, 0, None), donate_argnums=0)
        self._key = np.asarray(jax.random.PRNGKey(0))
        self._batch = devices.local_rows(images), devices.local_rows(labels)
        state = network.init(self._key, images[:1])
        self.num_parameters = sum(weights.size for weights in jax.tree.leaves(state.params))
        self._state = devices.replicate(state)

    def step(self):
        self._state, self._loss = self._step(self._state, *self._batch, self._key)

    def wait(self):
        jax.block_until_ready(self._state)
        return float(devices.to_host(self._loss))

    def peak_device_bytes(self):
        return jax.local_devices()[0].memory_stats()["peak_bytes_in_use"]
