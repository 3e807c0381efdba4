"""Options that a user's own parts declare, with the parts of examples/own_options.py."""

import csv
import json
import pickle
import runpy
import typing

import jax
import numpy as np
import pytest
from scipy.special import log_softmax

import transts_jax as tj
from tests import reference
from tests.processes import DIGITS, PROJECT, script
from tests.runs import short_config
from transts_jax.calibrators import METHODS
from transts_jax.experiments import default_config, run, train
from transts_jax.experiments.builders import create_method
from transts_jax.experiments.config_files import parse_value, set_field
from transts_jax.experiments.sweep import configs_to_stack
from transts_jax.experiments.workdir import (
    Workdir,
    changes,
    default_workdir,
    estimator_config,
    sridn_config,
)
from transts_jax.noise import NOISE_KINDS
from transts_jax.options import options_of
from transts_jax.studies import Study, Table, vary
from transts_jax.studies.plan import Planner
from transts_jax.training.losses import LOSSES
from transts_jax.training.methods import TRAINERS

EXAMPLE = PROJECT / "examples/own_options.py"
PARTS = {"train.method": "hard_bootstrap", "train.loss": "poly", "noise.kind": "nearby"}
OPTIONS = {"method.prediction_share": 0.3, "loss.epsilon": 2, "noise.reach": 3}


@pytest.fixture(autouse=True)
def _registered(monkeypatch):
    """Other tests go through every entry of a table, so these must not stay."""
    for table in (METHODS, TRAINERS, LOSSES, NOISE_KINDS):
        monkeypatch.setattr(table, "_entries", {name: table[name] for name in table})
    runpy.run_path(str(EXAMPLE))


def own_config(**fields):
    config = short_config()
    for field, value in (PARTS | OPTIONS | fields).items():
        set_field(config, field, value)
    return config


@pytest.mark.parametrize(
    ("section", "table", "after"), [("loss", LOSSES, 0), ("method", TRAINERS, 2)]
)
def test_the_listed_fields_are_what_the_built_in_parts_declare(section, table, after):
    declared = set()
    for part in (table[name] for name in table if table.is_built_in(name)):
        hints = typing.get_type_hints(part)
        for name in options_of(part, after=after).keys() - {"epochs"}:
            declared.add((name, (typing.get_args(hints[name]) or [hints[name]])[0]))
    fields = default_config()[section]
    assert declared == {(name, fields.get_type(name)) for name in fields}


def test_a_config_file_gives_each_part_its_options():
    config = default_config()
    config.train.method, config.method.prediction_share = "hard_bootstrap", 0.8
    config.train.loss, config.loss.epsilon = "poly", 2
    config.model.name, config.model.blocks_per_stage = "resnet18", [1, 1]
    method = create_method(pickle.loads(pickle.dumps(config)), 10, 1000)
    assert (method.prediction_share, method.loss.epsilon) == (0.8, 2.0)
    assert method.network.model.blocks_per_stage == (1, 1)
    with pytest.raises(AttributeError, match="locked"):
        config.train.prediction_share = 0.8


def test_a_post_processor_takes_its_own_option():
    config = own_config(**{"train.method": "standard", "train.post_processor": "hard_bootstrap"})
    assert create_method(config, 10, 1000).post_processor.prediction_share == 0.3


def test_the_noise_gets_its_option(tmp_path):
    transition = train.prepare_data(own_config(), tmp_path).for_scores["true_transition"]
    assert np.flatnonzero(transition[8]).tolist() == [0, 1, 8, 9]


def test_the_examples_loss_follows_its_formula():
    logits, labels = jax.random.normal(jax.random.key(0), (5, 3)), np.arange(5) % 3
    own = log_softmax(np.float64(logits), axis=1)[np.arange(5), labels]
    loss = LOSSES["poly"](epsilon=2.0)(logits, labels, ())
    np.testing.assert_allclose(loss, -own + 2 * (1 - np.exp(own)), rtol=1e-5)


def test_the_examples_calibrator_takes_its_option(tmp_path):
    case = reference.plant(600, 4, spread=2.0)

    def probs(method, **options):
        fitted = tj.fit(case.logits, case.labels, method=method, transition=np.eye(4), **options)
        fitted.save(tmp_path / "saved.json")
        return tj.load(tmp_path / "saved.json").predict_proba(case.logits)

    np.testing.assert_allclose(probs("spread", power=0), probs("temperature"), atol=1e-5)
    assert np.abs(probs("spread", power=1) - probs("temperature")).max() > 0.01
    with pytest.raises(ValueError, match="power must be a number from 0 to 2"):
        probs("spread", power=3)


@pytest.mark.parametrize(
    ("field", "value", "message"),
    [
        ("method.share", 0.5, "no use for method.share. Its options: prediction_share"),
        ("method.epochs", 3, "no use for method.epochs"),
        ("method.prediction_share", 1.5, "method.prediction_share must be a number from 0 to 1"),
        ("loss.name", "focal", "'poly' has no use for loss.name. Its options: epsilon"),
        ("noise.rat", 0.2, r"Did you mean noise\.rate\?"),
        ("noise.reach", 0.5, "noise.reach must be a whole number"),
        ("noise.kind", "symmetric", "no use for noise.reach. Its options: none"),
        ("model.num_classes", 3, "no use for model.num_classes. Its options: width, depth"),
        ("estimator.model.widht", 3, r"Did you mean estimator\.model\.width\?"),
        ("train.reach", 3, "The config has no field train.reach"),
        ("method.a.b", 3, "The config has no field method.a.b"),
    ],
)
def test_a_mistake_is_found_before_the_data_is_loaded(tmp_path, monkeypatch, field, value, message):
    monkeypatch.setattr(train, "load_dataset", lambda _: pytest.fail("It loaded the data."))
    with pytest.raises(ValueError, match=message):
        run.train(own_config(**{field: value}), tmp_path)


def test_an_option_is_a_field_of_training(tmp_path):
    config, other = own_config(), own_config(**{"loss.epsilon": 0.5})
    assert default_workdir("own", other, config).name == "own-loss.epsilon=0.5"
    assert not changes(config, own_config(**{"calibrate.options.power": 2, "loss.unset": None}))
    (tmp_path / "checkpoints/1").mkdir(parents=True)
    Workdir(tmp_path).write_record(config, "", "", finished=False)
    assert Workdir(tmp_path).finished_scores(config) is None
    for changed in (other, own_config(**{"loss.epsilon": None})):
        with pytest.raises(ValueError, match=r"loss\.epsilon was 2 and is now"):
            Workdir(tmp_path).finished_scores(changed)
    with pytest.raises(TypeError, match="records its config as JSON"):
        changes(config, own_config(**{"loss.epsilon": print}))


def test_other_runs_keep_only_the_options_that_they_use():
    config = own_config(**{"model.name": "resnet18", "model.bottleneck": True})

    def added(derived):
        return changes(short_config(), derived).keys() & {*OPTIONS, "model.bottleneck"}

    assert added(estimator_config(config)) == {"noise.reach", "model.bottleneck"}
    assert added(sridn_config(config)) == {"model.bottleneck"}
    config.estimator.model.name = "resnet34"
    assert added(estimator_config(config)) == {"noise.reach"}
    config.estimator.model.bottleneck = False
    assert estimator_config(config).model.bottleneck is False
    config.sweep.noise_kind = ("nearby", "symmetric")
    assert [x.noise.reach for x in configs_to_stack(config).values()] == [3, None]


def test_a_study_varies_an_option():
    def run_names(**overrides):
        rows, columns = vary("method.prediction_share", 0, 0.5), vary("noise.reach", 1, 3)
        table = Table("own", "", rows=rows, columns=columns, settings={"config": own_config()})
        cells = Planner(overrides).cells(Study([table], seeds=(0,)))
        return {cell.repeats[0][0].name for cell in cells}

    assert len(run_names() | run_names(**{"loss.epsilon": 0.5})) == 8
    with pytest.raises(ValueError, match=r"no use for noise\.raech"):
        run_names(**{"noise.raech": 2})


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("3", 3),
        ("1e-3", 1e-3),
        ("false", False),
        ("True", True),
        ("1,2", (1, 2)),
        ("a b", "a b"),
        ("'3'", "3"),
    ],
)
def test_a_value_on_the_command_line_is_a_literal_or_text(text, value):
    assert repr(parse_value(text)) == repr(value)


@pytest.mark.slow
def test_every_part_takes_its_option_from_the_command_line(tmp_path):
    (tmp_path / "mine.py").write_text(
        "from transts_jax.experiments import default_config\n"
        "from transts_jax.noise import NOISE_KINDS\n"
        "NOISE_KINDS.check('nearby')\n"
        "def get_config():\n"
        "    config = default_config()\n"
        "    config.method.prediction_share = 0\n"
        "    return config\n"
    )
    fields = PARTS | OPTIONS | {"calibrate.methods": "spread", "calibrate.options.power": 0.5}
    flags = ["--config=mine.py", *(f"--config.{name}={x}" for name, x in fields.items())]
    script("train.py", *flags, "--import", EXAMPLE, cwd=tmp_path)
    assert "Already" in script("calibrate.py", f"--import={EXAMPLE}", *flags, cwd=tmp_path).stderr
    (workdir,) = tmp_path.glob("runs/mine-*")
    recorded = json.loads((workdir / "run.json").read_text())["config"]
    assert (recorded["method"]["prediction_share"], recorded["noise"]["reach"]) == (0.3, 3)
    assert tj.load(workdir / "calibrators/spread.json").params["power"] == 0.5
    with (workdir / "results.csv").open() as file:
        assert [row["method"] for row in csv.DictReader(file)] == ["uncalibrated", "spread"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--import=missing.py"], "--import takes a Python file"),
        (["--config.loss.epsilon=2"], "needs --config=FILE"),
        ([DIGITS, "--config.loss.epsilon", "2"], "Unexpected argument '2'"),
        ([DIGITS, "--noconfig.method.flag"], "no use for method.flag"),
        ([DIGITS, "--config.method.typo=1", "--scores=any.npz"], "no use for method.typo"),
        ([DIGITS, "--config.calibrate.options.typo=1"], "typo"),
    ],
)
def test_a_mistaken_flag_gets_one_line(tmp_path, arguments, message):
    result = script("calibrate.py", *arguments, cwd=tmp_path, check=False)
    assert result.returncode == 1
    assert message in result.stderr.splitlines()[-1]
    assert "Traceback" not in result.stderr
