"""The training loop."""

import contextlib
import itertools
import math
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jaxtyping import Array
from numpy.typing import NDArray

from transts_jax.core.likelihood import nll
from transts_jax.core.progress import progress_bar, say
from transts_jax.data import Split
from transts_jax.data.preprocessing import AnyPreprocessing
from transts_jax.training import devices, hosts
from transts_jax.training.checkpoints import Checkpoints, Snapshot
from transts_jax.training.devices import Feed, RawBatch, local_pixels
from transts_jax.training.monitoring import Forecast, TrainingLog
from transts_jax.training.network import whole_batch
from transts_jax.training.trainer import Batch, EpochEnd, Predict, Trainer

# The devices run this many steps without a pause; a checkpoint can follow each such stretch.
_STEPS_PER_STRETCH = 32


class Loop:
    """Trains and predicts with one method, on all devices."""

    def __init__(self, trainer: Trainer, preprocessing: AnyPreprocessing, batch_size: int) -> None:
        devices.check_batch_size(batch_size)
        self.trainer, self._preprocessing, self._batch_size = trainer, preprocessing, batch_size

        def step(state: Any, raw: RawBatch, key: Array, position: Array) -> Any:
            count, epoch = position
            augment_key, method_key = jax.random.split(jax.random.fold_in(key, count))
            images, other_view = (
                preprocessing.for_training(view_key, raw.pixels(), raw.indices)
                for view_key in (augment_key, jax.random.fold_in(augment_key, 2**31 - 1))
            )
            intensities = preprocessing.intensities(images)
            batch = Batch(images, raw.labels, raw.indices, epoch, other_view, intensities)
            return trainer.step(state, batch, method_key)

        def predict(state: Any, pixels: Array) -> Any:
            return whole_batch(trainer.predict(state, preprocessing.for_evaluation(pixels)))

        self._step = jax.pmap(step, devices.AXIS, in_axes=(0, 0, None, None), donate_argnums=0)
        self._predict = jax.pmap(predict, devices.AXIS)

    def train(
        self,
        key: Array,
        train: Split,
        val: Split,
        *,
        epochs: int,
        workdir: Path,
        checkpoint_minutes: float = 10,
    ) -> Snapshot:
        """Trains from the checkpoint in `workdir`, if there is one, until `epochs` are done.

        Each epoch leaves out the few rows that do not fill a batch.

        Raises:
            FloatingPointError: If training diverges. The last good checkpoint is kept.
        """
        checkpoints = Checkpoints(workdir / "checkpoints", checkpoint_minutes)
        run = checkpoints.restore(self._start(key, train))
        steps_per_epoch = len(train) // self._batch_size
        num_steps = epochs * steps_per_epoch

        def is_over() -> bool:
            since_best = len(run.curves) - 1 - run.best_epoch
            return run.step >= num_steps or self.trainer.stops(since_best)

        if is_over():
            return run
        if run.step:
            say(f"Resuming in epoch {len(run.curves) + 1}, after step {run.step:,}")
        feed, forecast = Feed(train), Forecast(num_steps - run.step)

        def report(loss: float) -> None:
            advance(f"epoch {len(run.curves) + 1}/{epochs}, loss {loss:.3f}")
            forecast.count_step()

        with (
            progress_bar("Training", num_steps, run.step) as advance,
            contextlib.closing(TrainingLog(workdir)) as curves,
        ):
            for epoch in range(len(run.curves), epochs):
                order = jax.random.permutation(jax.random.fold_in(run.order_key, epoch), len(train))
                rows = np.asarray(order)[: steps_per_epoch * self._batch_size]
                rows = rows.reshape(steps_per_epoch, -1)[run.step % steps_per_epoch :]
                state = devices.replicate(run.state)
                with contextlib.closing(feed.batches(rows)) as batches:
                    for _ in range(0, len(rows), _STEPS_PER_STRETCH):
                        stretch = itertools.islice(batches, _STEPS_PER_STRETCH)
                        state = self._take_steps(run, state, stretch, report)
                        if run.step % steps_per_epoch and checkpoints.is_due(epoch_ended=False):
                            run.state = _finite_on_host(state, run)
                            checkpoints.save(run)
                self._end_epoch(run, state, train, val)
                hosts.on_first(curves.write, run.curves)
                if is_over() or checkpoints.is_due(epoch_ended=True):
                    checkpoints.save(run)
                if is_over():
                    break
        return run

    def _start(self, key: Array, train: Split) -> Snapshot:
        init_key, order_key, step_key = np.asarray(jax.random.key_data(jax.random.split(key, 3)))
        example = self._preprocessing.for_evaluation(train.images[:1])
        state = jax.tree.map(np.asarray, self.trainer.init(init_key, example, train.labels))
        return Snapshot(state, state, order_key, step_key)

    def _take_steps(
        self,
        run: Snapshot,
        state: Any,
        batches: Iterable[RawBatch],
        report: Callable[[float], None],
    ) -> Any:
        def account_for(logs: Any) -> None:
            logs = devices.to_host(logs)
            run.step += 1
            if not math.isfinite(logs["loss"]):
                raise _divergence(f"The loss is {logs['loss']}", run)
            for name, value in logs.items():
                run.log_sums[name] = run.log_sums.get(name, 0.0) + float(value)
            report(float(logs["loss"]))

        # Logs are read one step late, so that the devices always have the next step queued.
        unread = None
        for count, batch in enumerate(batches, run.step):
            state, logs = self._step(
                state, batch, run.step_key, np.array([count, len(run.curves)], np.int32)
            )
            if unread is not None:
                account_for(unread)
            unread = logs
        account_for(unread)
        return state

    def _end_epoch(self, run: Snapshot, state: Any, train: Split, val: Split) -> None:
        epoch = len(run.curves)
        logits = self._outputs(state, val, ("logits",))["logits"]
        if not np.isfinite(logits).all():
            raise _divergence("The validation logits are not finite", run)

        def on(split: Split) -> Predict:
            return lambda state, fields: self.predict(state, split, fields)

        ended = EpochEnd(epoch, logits, val.labels, train.labels, on(val), on(train))
        state = _finite_on_host(state, run)
        score, run.state = self.trainer.score(state, ended), self.trainer.end_epoch(state, ended)
        best = run.curves[run.best_epoch] if epoch else {"val_accuracy": -math.inf}
        if score > best.get("val_score", best["val_accuracy"]):
            run.best_state, run.best_epoch = run.state, epoch

        accuracy = float(np.mean(logits.argmax(axis=1) == val.labels))
        validation = {"val_nll": float(nll(logits, val.labels)), "val_accuracy": accuracy}
        validation |= {} if score == accuracy else {"val_score": score}
        means = {name: x / (len(train) // self._batch_size) for name, x in run.log_sums.items()}
        run.curves.append({"epoch": epoch + 1, **means, **validation, "time": time.time()})
        run.log_sums = {}

    def predict(
        self, state: Any, split: Split, fields: tuple[str, ...] = ("logits",)
    ) -> dict[str, NDArray[np.float32]]:
        """Returns the named fields of the trainer's prediction, for every row."""
        return self._outputs(devices.replicate(state), split, fields)

    def _outputs(self, state: Any, split: Split, fields: tuple[str, ...]) -> dict[str, Any]:
        # The last batch is filled up with repeats, which are cut off again.
        padded = np.resize(np.arange(len(split)), len(split) + -len(split) % self._batch_size)
        parts = []
        for pixels in local_pixels(split, padded.reshape(-1, self._batch_size)):
            outputs = self._predict(state, pixels)
            parts.append({name: devices.to_host(getattr(outputs, name)) for name in fields})
        return jax.tree.map(lambda *arrays: np.concatenate(arrays)[: len(split)], *parts)


def _finite_on_host(state: Any, run: Snapshot) -> Any:
    state = devices.to_host(state)
    if not all(np.isfinite(array).all() for array in jax.tree.leaves(state)):
        raise _divergence("The weights are not finite", run)
    return state


def _divergence(symptom: str, run: Snapshot) -> FloatingPointError:
    return FloatingPointError(
        f"{symptom} at step {run.step:,}, in epoch {len(run.curves) + 1}. Training has stopped, "
        "and any earlier checkpoint is kept. Lower train.learning_rate, or set train.clip_norm."
    )
