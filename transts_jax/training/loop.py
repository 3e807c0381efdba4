"""The training loop."""

from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array
from numpy.typing import NDArray

from transts_jax.core.progress import progress_bar
from transts_jax.data import Split
from transts_jax.training import devices
from transts_jax.training.network import whole_batch
from transts_jax.training.trainer import Batch, Trainer


class Trained(NamedTuple):
    """The last state, and the epoch with the best accuracy on the noisy validation labels."""

    state: Any
    best_state: Any
    best_epoch: int


def _normalise(pixels: Any) -> Array:
    return pixels / 127.5 - 1


class Loop:
    """Trains and predicts with one method, on all devices."""

    def __init__(self, trainer: Trainer, batch_size: int) -> None:
        devices.check_batch_size(batch_size)
        self._trainer, self._batch_size = trainer, batch_size

        def step(state: Any, batch: Batch, key: Array, count: Array) -> Any:
            batch = batch._replace(images=_normalise(batch.images))
            return trainer.step(state, batch, jax.random.fold_in(key, count))

        def predict(state: Any, pixels: Array) -> Array:
            return whole_batch(trainer.predict(state, _normalise(pixels)).logits)

        self._step = jax.pmap(step, devices.AXIS, in_axes=(0, 0, None, None), donate_argnums=0)
        self._predict = jax.pmap(predict, devices.AXIS)

    def train(self, key: Array, train: Split, val: Split, epochs: int) -> Trained:
        """Trains for whole epochs. Each leaves out the few rows that do not fill a batch."""
        init_key, order_key, step_key = np.asarray(jax.random.key_data(jax.random.split(key, 3)))
        steps = len(train) // self._batch_size
        state = jax.jit(self._trainer.init)(init_key, _normalise(train.images[:1]))
        state = devices.replicate(state)
        best_accuracy = -1.0
        with progress_bar("Training", epochs * steps) as advance:
            for epoch in range(epochs):
                order = jax.random.permutation(jax.random.fold_in(order_key, epoch), len(train))
                batches = np.asarray(order)[: steps * self._batch_size].reshape(steps, -1)
                for count, rows in enumerate(batches, start=epoch * steps):
                    local: Any = devices.local_rows(rows)
                    batch = Batch(train.images[local], train.labels[local], local)
                    state, logs = self._step(state, batch, step_key, count)
                    advance(f"epoch {epoch + 1}/{epochs}, loss {devices.to_host(logs)['loss']:.3f}")
                accuracy = np.mean(self._logits(state, val).argmax(axis=1) == val.labels)
                if accuracy > best_accuracy:
                    best_accuracy, best = accuracy, (devices.to_host(state), epoch)
        return Trained(devices.to_host(state), *best)

    def predict(self, state: Any, split: Split) -> NDArray[np.float32]:
        """Returns the logits of every row."""
        return self._logits(devices.replicate(state), split)

    def _logits(self, state: Any, split: Split) -> NDArray[np.float32]:
        # The last batch is filled up with repeats, which are cut off again.
        padded = np.resize(np.arange(len(split)), len(split) + -len(split) % self._batch_size)
        parts = [
            devices.to_host(self._predict(state, split.images[devices.local_rows(rows)]))
            for rows in padded.reshape(-1, self._batch_size)
        ]
        return np.concatenate(parts)[: len(split)]
