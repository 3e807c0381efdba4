import dataclasses
import re
import struct
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from tensorboardX.proto.event_pb2 import Event

from tests.runs import checkpoint_arrays, checkpoint_steps, read_curves
from transts_jax.data import DATASETS, Preprocessing, Source
from transts_jax.models import MODELS
from transts_jax.training import devices, monitoring
from transts_jax.training.loop import Loop
from transts_jax.training.losses import LOSSES
from transts_jax.training.methods.standard import Standard
from transts_jax.training.network import Network

DIGITS = DATASETS["digits"](Source())
TRAIN, VAL = DIGITS.train.take(np.arange(330)), DIGITS.test.take(np.arange(53))
PREPROCESSING = Preprocessing((0.5,), (0.5,), pad=1, flip=True)
NETWORK = Network(MODELS["mlp"](num_classes=10, width=8), optax.sgd(0.02, 0.9))
STEPS = 41


def train(workdir, trainer=None, epochs=3):
    loop = Loop(trainer or Standard(NETWORK, LOSSES["adafocal"]()), PREPROCESSING, batch_size=8)
    options = {"epochs": epochs, "workdir": workdir, "checkpoint_minutes": 0}
    return loop, loop.train(jax.random.key(0), TRAIN, VAL, **options)


@dataclasses.dataclass(frozen=True)
class Diverging(Standard):
    """Adds NaN to the loss, or to the weights, once the optimiser has taken `last_good` steps."""

    last_good: int
    in_weights: bool

    def step(self, state, batch, key):
        state, logs = super().step(state, batch, key)
        count = optax.tree_utils.tree_get(state.network.optimizer_state, "count")
        poison = jnp.where(count > self.last_good, jnp.nan, 0)
        if not self.in_weights:
            return state, {"loss": logs["loss"] + poison}
        params = jax.tree.map(lambda x: x + poison, state.network.params)
        return state._replace(network=state.network._replace(params=params)), logs


def diverging(last_good, in_weights=False):
    network = dataclasses.replace(NETWORK, optimizer=optax.sgd(lambda _: 0.02, 0.9))
    return Diverging(network, LOSSES["adafocal"](), last_good, in_weights)


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    workdir = tmp_path_factory.mktemp("undisturbed")
    return workdir, *train(workdir)


def test_the_last_partial_batch_is_evaluated_exactly(undisturbed):
    _, loop, run = undisturbed
    expected = NETWORK.predict(run.state.network, PREPROCESSING.for_evaluation(VAL.images))
    found = loop.predict(run.state, VAL, ("logits", "embedding"))
    np.testing.assert_allclose(found["logits"], expected.logits, atol=1e-5)
    np.testing.assert_allclose(found["embedding"], expected.embedding, atol=1e-5)
    assert run.curves[-1]["val_accuracy"] == np.mean(found["logits"].argmax(1) == VAL.labels)


def test_the_step_compiles_once(tmp_path, caplog):
    with jax.log_compiles():
        train(tmp_path)
    programs = [x.partition("Argument")[0] for x in caplog.messages if x.startswith("Compiling")]
    assert len(programs) == len(set(programs))
    assert sum("uint8[1,330,8,8,1]" in program for program in programs) == 1


@pytest.mark.slow
def test_streaming_trains_like_resident_data(undisturbed, tmp_path, monkeypatch):
    monkeypatch.setattr(devices, "_MOST_BYTES_ON_DEVICE", 0)
    jax.tree.map(np.testing.assert_array_equal, train(tmp_path)[1].state, undisturbed[2].state)


@pytest.mark.parametrize(
    ("last_good", "in_weights", "message", "kept"),
    [
        (STEPS + 35, False, "loss is nan at step 77", STEPS + 32),
        (STEPS + 31, True, "weights", STEPS),
    ],
)
@pytest.mark.slow
def test_divergence_keeps_a_checkpoint_that_resumes_exactly(
    tmp_path, last_good, in_weights, message, kept
):
    with pytest.raises(FloatingPointError, match=message):
        train(tmp_path, diverging(last_good, in_weights))
    assert checkpoint_steps(tmp_path) == [kept]
    assert all(np.isfinite(array).all() for array in checkpoint_arrays(tmp_path).values())

    # The same program throughout, since XLA may round another one differently.
    workdir, healthy = tmp_path / "undisturbed", diverging(10**6, in_weights)
    (_, resumed), (_, expected) = train(tmp_path, healthy), train(workdir, healthy)
    for part in (lambda state: state.network.params, lambda state: state.loss):
        jax.tree.map(np.testing.assert_array_equal, part(resumed.state), part(expected.state))
    untimed = [[row | {"time": 0} for row in read_curves(path)] for path in (tmp_path, workdir)]
    assert untimed[0] == untimed[1]


def test_the_loss_adapts_between_epochs(undisturbed):
    first, last = (
        jax.tree.leaves(x) for x in (LOSSES["adafocal"]().init(10), undisturbed[2].state.loss)
    )
    assert not any(np.allclose(a, b) for a, b in zip(first, last, strict=True))


@pytest.mark.slow
def test_tensorboard_gets_each_epoch_once(tmp_path):
    train(tmp_path, epochs=1)
    train(tmp_path, epochs=2)
    (path,) = (tmp_path / "tensorboard").iterdir()
    content, losses = path.read_bytes(), []
    while content:
        (size,) = struct.unpack_from("<Q", content)
        event, content = Event.FromString(content[12 : 12 + size]), content[16 + size :]
        losses += [(event.step, x.simple_value) for x in event.summary.value if x.tag == "loss"]
    np.testing.assert_allclose(losses, [(x["epoch"], x["loss"]) for x in read_curves(tmp_path)])
    assert len(losses) == 2


def test_a_damaged_checkpoint_is_named(tmp_path):
    train(tmp_path, epochs=1)
    for path in (tmp_path / f"checkpoints/{STEPS}/arrays").rglob("manifest.ocdbt"):
        path.write_bytes(b"")
    with pytest.raises(ValueError, match=rf"checkpoints/{STEPS} cannot be restored"):
        train(tmp_path)


@pytest.mark.parametrize(("steps", "message"), [(86_400, "10 days.*:quick"), (100, "^$")])
def test_a_long_run_on_a_cpu_is_forecast(monkeypatch, capsys, steps, message):
    clock = iter([1000, 1010, 1020])
    monkeypatch.setattr(monitoring, "time", SimpleNamespace(monotonic=lambda: next(clock)))
    monkeypatch.setattr(monitoring.jax, "default_backend", lambda: "cpu")
    timer = monitoring.Forecast(steps)
    for _ in range(3):
        timer.count_step()
    assert len(re.findall(message, capsys.readouterr().err)) == 1
