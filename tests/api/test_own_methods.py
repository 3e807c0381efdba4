"""A user's own calibrator declares its options, evidence and doubts, and works everywhere."""

import csv
import dataclasses
import json
import pickle
from typing import Annotated

import numpy as np
import pandas as pd
import pytest

import transts_jax as tj
from tests import reference
from transts_jax import functional, options, report
from transts_jax.calibrators import METHODS, Fitted, Method
from transts_jax.cli import main
from transts_jax.core.problems import for_command
from transts_jax.experiments import default_config
from transts_jax.experiments.compare import compare_methods
from transts_jax.studies.scoring import Request, score

CASE = reference.plant(2000, 4)
SCORES = tj.Scores(
    val_logits=CASE.logits,
    val_labels=CASE.labels,
    test_logits=CASE.logits,
    test_labels=CASE.clean_labels,
)
OWN_FILE = """
from transts_jax.calibrators import METHODS, Fitted, Method

def fit(logits, labels, transition=None, *, weights=None, heat=1.0):
    return Fitted({"temperature": heat}, {})

METHODS.register("from_a_file", Method(fit, METHODS["temperature"].apply))
"""


def fit_fixed(
    logits,
    labels,
    transition=None,
    *,
    weights=None,
    # A built-in method has an `alpha` too, with another range.
    alpha: Annotated[float, options.between(2000, 9000)] = 2000.0,
    bounds=(1, 2),
    **evidence,
):
    seen = {"labels": labels, "bounds": hash(bounds), **evidence}
    return Fitted({"temperature": alpha / 1000}, seen)


def apply_fixed(params, logits):
    return functional.apply_temperature(logits, params["temperature"])


@pytest.fixture(autouse=True)
def _register(monkeypatch):
    monkeypatch.setattr(METHODS, "_entries", dict(METHODS._entries))
    METHODS.register("fixed", Method(fit_fixed, apply_fixed))


def fit(**arguments):
    return tj.fit(**{"logits": CASE.logits, "labels": CASE.labels, "method": "fixed"} | arguments)


def test_an_option_is_checked_by_its_own_method():
    assert list(METHODS["fixed"].options) == ["alpha", "bounds"]
    assert fit(alpha=3000, bounds=[1, 3]).temperature == 3
    with pytest.raises(ValueError, match="alpha must be a number from 2000 to 9000"):
        fit(alpha=1)
    with pytest.raises(TypeError, match=r"no option 'beta'\. Its options: alpha, bounds"):
        fit(beta=1)


def test_a_method_gets_the_evidence_that_it_declares_and_no_other():
    votes = np.stack([CASE.labels, np.where(np.arange(2000) % 2, CASE.labels, -1)], axis=1)
    verified = np.where(np.arange(2000) < 50, CASE.clean_labels, -1)
    given = {"labels": votes, "verified_labels": verified, "noise_rate": 0.2}
    for name, value in given.items():
        with pytest.raises((TypeError, ValueError), match="method='auto'"):
            fit(**{name: value})
    evidence = "votes", "verified_labels", "noise_rate"
    METHODS.register("fixed", Method(fit_fixed, apply_fixed, evidence=evidence))
    seen = fit(**given).diagnostics
    assert (seen["votes"], seen["labels"]) == (votes.tolist(), CASE.labels.tolist())
    assert (seen["verified_labels"], seen["noise_rate"]) == (verified.tolist(), 0.2)
    assert not set(evidence) & set(fit().diagnostics)
    with pytest.raises(ValueError, match="Unknown evidence 'crowd'"):
        Method(fit_fixed, apply_fixed, evidence=["crowd"])


def test_a_method_raises_its_own_doubts():
    def doubts(diagnostics, num_classes):
        yield f"{len(diagnostics['labels'])} rows are few for {num_classes} classes."

    METHODS.register("fixed", Method(fit_fixed, apply_fixed, doubts=doubts))
    with pytest.warns(tj.CalibrationWarning, match="2000 rows are few for 4"):
        assert len(fit().warnings) == 1


@pytest.mark.parametrize("name", ["auto", "temperature"])
def test_a_built_in_method_with_another_fit_uses_it(name, monkeypatch):
    monkeypatch.setattr(
        "transts_jax.inputs.held_out.MOST_SCORES_WHOLE", {"cpu": 0, "accelerator": 0}
    )
    METHODS.register("fixed", dataclasses.replace(METHODS[name], fit=fit_fixed, apply=apply_fixed))
    assert fit(alpha=4000).temperature == 4


@pytest.mark.slow
def test_auto_under_another_name_takes_the_same_evidence():
    METHODS.register("alias", METHODS["auto"])
    found = fit(method="alias", noise_rate=0.25).findings
    assert (found.noise_rate, found.range) == (pytest.approx(0.25, abs=1e-3), None)


@pytest.mark.slow
def test_an_option_reaches_it_in_a_comparison_a_config_and_a_study():
    arguments = {"methods": ["fixed", "temperature"], "clean_labels": True}
    on_table = report.compare(CASE.logits, CASE.labels, options={"alpha": 5000}, **arguments)
    config = default_config()
    config.calibrate.methods = ("fixed", "temperature")
    with config.calibrate.options.unlocked():
        config.calibrate.options.alpha = 5000
    for comparison in (on_table, compare_methods(SCORES, config)):
        assert comparison.by_method["fixed"].calibrator.temperature == 5
        assert comparison.by_method["temperature"].calibrator.temperature != 5
    requests = [Request(config, "fixed"), Request(default_config(), "fixed", None, {"alpha": 6000})]
    outcomes = dict(score(requests, SCORES, None))
    temperatures = {key: outcome.values["temperature"] for key, outcome in outcomes.items()}
    assert temperatures == {"fixed alpha=5000": 5, "fixed alpha=6000": 6}
    assert Request(config, "temperature").key == "temperature"
    config.calibrate.methods = ("temperature",)
    with pytest.raises(TypeError, match=r"no option 'calibrate\.options\.alpha'"):
        compare_methods(SCORES, config)


def test_the_command_imports_it_from_a_file(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text(OWN_FILE)
    pd.DataFrame(CASE.logits).add_prefix("logit_").assign(label=CASE.labels).to_csv("in.csv")
    flags = "fit in.csv --label label --kind logits --method from_a_file --out m.json --json"
    with pytest.raises(SystemExit, match="Unknown method"):
        main(flags.split())
    with pytest.raises(SystemExit, match=r"lost\.py is not one"):
        main(f"{flags} --import lost.py".split())
    with pytest.raises(SystemExit, match="heat must be like its default"):
        main(f"{flags} --import mine.py --option heat=high".split())
    main(f"{flags} --import mine.py --option heat=2.5".split())
    assert json.loads(capsys.readouterr().out)["temperature"] == 2.5
    main(["apply", "m.json", "in.csv", "--out", "out.csv", "--import", "mine.py"])
    with (tmp_path / "out.csv").open() as file:
        assert len(list(csv.DictReader(file))) == 2000
    del METHODS._entries["from_a_file"]
    with pytest.raises(ValueError, match="--import FILE"):
        tj.load("m.json")


def test_advice_names_keywords_in_python_and_flags_in_the_command():
    with pytest.warns(tj.CalibrationWarning):
        calibrator = fit(method="temperature", bounds=(20, 30), class_names=["bounds=", *"bcd"])
    (warning,) = pickle.loads(pickle.dumps(calibrator)).warnings
    assert warning.endswith("widen bounds=.")
    assert for_command(warning).endswith("widen --option bounds=LOW,HIGH.")
    assert for_command("A class named bounds= stays.") == "A class named bounds= stays."


def test_text_among_the_params_is_refused_by_name(monkeypatch):
    def fit(logits, labels, transition=None, *, weights=None):
        return Fitted({"temperature": 1.0, "shape": "soft"}, {})

    monkeypatch.setitem(METHODS._entries, "worded", Method(fit, METHODS["temperature"].apply))
    with pytest.raises(TypeError, match=r"'worded' put a str in params\['shape'\]"):
        tj.fit(CASE.logits, CASE.labels, method="worded")


def test_an_unknown_name_recalls_the_import():
    with pytest.raises(ValueError, match="first import the file that registers it"):
        tj.fit(CASE.logits, CASE.labels, method="mine")
