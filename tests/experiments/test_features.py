"""Heads on a table whose columns have planted classes, and wildly different scales."""

import csv
import dataclasses

import numpy as np
import pytest

from tests.marks import slow_except
from tests.processes import PROJECT, script
from transts_jax.data import DATASETS, Dataset, Split, Standardisation
from transts_jax.experiments import run
from transts_jax.experiments.config_files import load_config
from transts_jax.experiments.train import prepare_data
from transts_jax.models import MODELS
from transts_jax.noise import NOISE_KINDS
from transts_jax.training.losses import LOSSES
from transts_jax.training.methods import TRAINERS, Standard

CONFIG = PROJECT / "configs/features.py"
NUM_CLASSES, NUM_ROWS = 5, 1000


def planted(scales=(1e-6, 1, -300, 1e8, 0.01, 5, 0)):
    rng = np.random.default_rng(0)
    classes = np.arange(NUM_ROWS + 200) % NUM_CLASSES
    table = 5 * np.eye(len(scales))[classes] + rng.normal(size=(len(classes), len(scales)))
    return (table + 100) * scales, classes


def save(path, table, classes):
    np.savez(
        path,
        train_features=table[:NUM_ROWS],
        train_labels=classes[:NUM_ROWS],
        train_clean_labels=classes[:NUM_ROWS],
        test_features=table[NUM_ROWS:],
        test_labels=classes[NUM_ROWS:],
        class_map=[1, 1, 3, 3, 4],
        superclasses=[0, 0, 1, 1, 1],
    )
    return str(path)


@pytest.fixture(autouse=True)
def _forget_what_is_registered(monkeypatch):
    for table in (DATASETS, TRAINERS):
        monkeypatch.setattr(table, "_entries", {name: table[name] for name in table})


@pytest.fixture
def config_with(tmp_path):
    def create(**fields):
        config = load_config(str(CONFIG))
        config.data.dir = save(tmp_path / "table.npz", *planted())
        config.noise.kind, config.noise.rate = "symmetric", 0.3
        config.train.epochs, config.train.learning_rate = 8, 0.1
        config.estimator.separate = False
        config.update_from_flattened_dict({x.replace("__", "."): y for x, y in fields.items()})
        return config

    return create


def accuracy(scores):
    return np.mean(scores.test_logits.argmax(axis=1) == scores.test_labels)


def built_in(table):
    return [name for name in table if table.is_built_in(name)]


def test_a_linear_head_reads_rows_standardised_by_the_training_rows(config_with, tmp_path):
    scores = run.train(config_with(record__embeddings=True), tmp_path / "run")
    assert accuracy(scores) > 0.95
    np.testing.assert_allclose(scores.train_embeddings.mean(axis=0), 0, atol=1e-5)
    np.testing.assert_allclose(scores.train_embeddings.std(axis=0), [1] * 6 + [0], atol=1e-5)
    with np.load(tmp_path / "run/standardisation.npz") as stored:
        new_rows = Standardisation(**stored)(planted()[0][NUM_ROWS:])
    np.testing.assert_array_equal(scores.test_embeddings, new_rows)


@pytest.mark.slow
@pytest.mark.parametrize("loss", built_in(LOSSES))
def test_every_loss_learns_the_classes(loss, config_with, tmp_path):
    assert accuracy(run.train(config_with(train__loss=loss), tmp_path / "run")) > 0.9


@pytest.mark.slow
@pytest.mark.parametrize("method", [x for x in built_in(TRAINERS) if x != "plm"])
def test_every_trainer_but_plm_learns_the_classes(method, config_with, tmp_path):
    options = {
        "mlc": {"method__clean_rows": 100},
        "causalnl": {"method__noise_rate": 0.3, "method__vae_width": 2},
        "jocor": {"method__noise_rate": 0.3},
        "rel": {"method__noise_rate": 0.3},
    }
    config = config_with(train__method=method, **options.get(method, {}))
    assert accuracy(run.train(config, tmp_path / "run")) > 0.9


@pytest.mark.parametrize(
    "kind", slow_except([x for x in built_in(NOISE_KINDS) if x != "none"], "instance_dependent")
)
def test_every_kind_of_noise_applies(kind, config_with, tmp_path):
    config = config_with(noise__kind=kind, noise__classifier_epochs=2)
    if kind == "matrix":
        np.save(tmp_path / "matrix.npy", 0.625 * np.eye(NUM_CLASSES) + 0.075)
        config.noise.matrix = str(tmp_path / "matrix.npy")
    data = prepare_data(config, tmp_path / "run")
    rate = np.mean(data.train.labels != data.for_scores["train_clean_labels"])
    expected = {"asymmetric": 0.12, "symmetric_inclusive": 0.24}.get(kind, 0.3)
    assert rate == pytest.approx(expected, abs=0.05)


def test_instance_dependent_noise_does_not_depend_on_the_units(config_with, tmp_path):
    config = config_with(noise__kind="instance_dependent")
    labels = prepare_data(config, tmp_path / "run").train.labels
    config.data.dir = save(tmp_path / "other.npz", *planted((1, 1, -1, 1, 1, 1, 0)))
    np.testing.assert_array_equal(prepare_data(config, tmp_path / "run").train.labels, labels)


@pytest.mark.slow
def test_an_mlp_resumes_exactly_and_an_edited_table_is_noticed(config_with, tmp_path):
    config = config_with(model__name="mlp", model__width=16, train__schedule="constant")
    config.train.learning_rate = 0.01
    straight = run.train(config, tmp_path / "straight")
    for config.train.epochs in (3, 8):
        resumed = run.train(config, tmp_path / "resumed")
    np.testing.assert_array_equal(resumed.test_logits, straight.test_logits)
    assert accuracy(resumed) > 0.9
    table, classes = planted()
    save(config.data.dir, 2 * table, classes)
    with pytest.raises(ValueError, match=r"the features, .* have changed"):
        run.train(config, tmp_path / "resumed")


@pytest.mark.slow
def test_the_script_reports_on_two_devices_with_an_estimator_and_npc(config_with, tmp_path):
    fields = {
        "data.dir": config_with().data.dir,
        "noise.kind": "symmetric",
        "noise.rate": 0.3,
        "train.loss": "focal",
        "train.learning_rate": 0.1,
        "npc.enabled": True,
        "npc.epochs": 30,
        "npc.learning_rate": 0.02,
        "calibrate.methods": "transts",
    }
    flags = [f"--config.{name}={value}" for name, value in fields.items()]
    result = script(
        "calibrate.py", f"--config={CONFIG}", *flags, "--workdir=run", cwd=tmp_path, devices=2
    )
    assert "900 training and 100 validation rows of 7 features" in result.stderr
    assert "then a cross-entropy linear as estimator" in result.stderr
    with (tmp_path / "run/results.csv").open() as file:
        rows = {row["method"]: row for row in csv.DictReader(file)}
    assert float(rows["npc"]["accuracy"]) > 0.9
    assert float(rows["transts"]["ece"]) < float(rows["uncalibrated"]["ece"]) / 2
    page = (tmp_path / "run/report.html").read_text(encoding="utf-8")
    assert "Suspect training labels" in page
    assert "The image of row" not in page


def test_a_loader_of_ones_own_can_return_features(config_with, tmp_path):
    table, classes = planted()
    splits = Split(table[:NUM_ROWS], classes[:NUM_ROWS]), Split(table[-200:], classes[-200:])
    DATASETS.register("planted_table", lambda source: Dataset(*splits, tuple("abcde")))
    assert accuracy(run.train(config_with(data__name="planted_table"), tmp_path / "run")) > 0.95


@dataclasses.dataclass(frozen=True, eq=False)
class Rotating(Standard):
    needs_images = "in order to rotate them"


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        *(
            ({"model__name": name}, f"'{name}' needs images, .* 7 features. Set model.name to")
            for name in built_in(MODELS)
            if name not in ("linear", "mlp")
        ),
        ({"estimator__model__name": "cnn"}, "Set estimator.model.name to linear or mlp"),
        ({"model__pretrained": "timm/resnet50.a1_in1k"}, "Unset model.pretrained"),
        ({"data__pad": 4, "data__flip": True}, "sets data.pad, data.flip for images"),
        ({"data__crop": 2}, "sets data.crop for images"),
        ({"data__mean": (0.1,)}, "sets data.mean for images"),
        ({"train__method": "plm", "noise__kind": "sridn"}, "plm needs images in order to label"),
        ({"train__post_processor": "plm"}, r"standard\+plm needs images"),
        ({"train__method": "causalnl", "method__vae_side": 8}, "as long as method.vae_side is set"),
        ({"train__method": "rotating"}, "rotating needs images in order to rotate them"),
    ],
)
def test_what_needs_images_is_refused_before_any_training(fields, message, config_with, tmp_path):
    TRAINERS.register("rotating", Rotating)
    with pytest.raises(ValueError, match=message):
        run.train(config_with(**fields), tmp_path / "run")
    assert [path.name for path in tmp_path.iterdir()] == ["table.npz"]
