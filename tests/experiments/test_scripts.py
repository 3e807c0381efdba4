import csv

import numpy as np
import pytest

import transts_jax as tj
from tests import reference
from tests.processes import DIGITS, script
from transts_jax.cli import main
from transts_jax.experiments import default_config, example


def read_results(workdir):
    with (workdir / "results.csv").open() as file:
        return {row["method"]: row for row in csv.DictReader(file)}


@pytest.fixture(scope="module")
def digits_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("digits")
    methods = "--config.calibrate.methods=temperature,transts"
    script("calibrate.py", DIGITS, "--config.noise.rate=0.3", methods, cwd=folder)
    return folder / "runs/digits-noise.rate=0.3"


@pytest.mark.slow
def test_trains_calibrates_and_reports(digits_run):
    results = read_results(digits_run)
    assert float(results["transts"]["ece"]) < float(results["temperature"]["ece"]) / 2
    assert (digits_run / "report.html").stat().st_size > 10_000
    scores = tj.load_scores(digits_run / "scores.npz")
    probs = tj.load(digits_run / "calibrators/transts.json").predict_proba(scores.test_logits)
    for name, value in tj.evaluate(probs, scores.test_labels).items():
        assert float(results["transts"][name]) == pytest.approx(value, rel=1e-5)


@pytest.mark.slow
def test_holds_out_a_noisy_tenth_and_keeps_the_best_epoch(digits_run):
    scores = tj.load_scores(digits_run / "scores.npz")
    assert len(scores.val_labels) == 135
    assert np.mean(scores.val_labels != scores.val_clean_labels) == pytest.approx(0.3, abs=0.1)
    best, last = (
        np.mean(logits.argmax(axis=1) == scores.val_labels)
        for logits in (scores.val_estimator_logits, scores.val_logits)
    )
    assert best > last


@pytest.mark.slow
def test_a_finished_run_is_reused_and_guarded(digits_run):
    before = (digits_run / "scores.npz").stat().st_mtime_ns
    same = [DIGITS, "--config.noise.rate=0.3", f"--workdir={digits_run}"]
    assert "Already" in script("train.py", *same, "--config.calibrate.percentile=95").stderr
    refused = script("train.py", *same, "--config.seed=1", check=False)
    assert refused.returncode == 1
    assert "seed was 0 and is now 1" in refused.stderr
    assert (digits_run / "scores.npz").stat().st_mtime_ns == before


@pytest.mark.slow
def test_any_scores_file_needs_no_config_and_gets_every_method(tmp_path):
    # The calibrators' own tests have compiled this shape.
    case = reference.plant(600, 4, spread=2.0)
    val = {"val_logits": case.logits, "val_labels": case.labels}
    np.savez(tmp_path / "mine.npz", **val, test_logits=case.logits, test_labels=case.clean_labels)
    script("calibrate.py", "--scores=mine.npz", cwd=tmp_path)
    results = read_results(tmp_path / "runs/mine")
    assert all(results[name]["ece"] for name in ("uncalibrated", *tj.methods()))
    expected = tj.fit(case.logits, case.labels, method="temperature").temperature
    assert float(results["temperature"]["temperature"]) == pytest.approx(expected, rel=1e-5)


@pytest.mark.slow
def test_the_demo_shows_the_cure(tmp_path, monkeypatch, capsys):
    config = default_config()
    config.calibrate.methods = ("temperature", "transts")
    monkeypatch.setattr(example, "default_config", lambda: config)
    monkeypatch.chdir(tmp_path)
    main(["demo"])
    assert "transts" in capsys.readouterr().out
    results = read_results(tmp_path / "runs/demo")
    assert float(results["transts"]["ece"]) < float(results["temperature"]["ece"]) / 3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        pytest.param(["--config=missing.py"], "no config file missing.py", marks=pytest.mark.slow),
        ([DIGITS, "--config.train.epoch=3"], "Did you mean train.epochs?"),
        pytest.param([DIGITS, "stray"], "Unexpected argument 'stray'", marks=pytest.mark.slow),
        pytest.param(["--scores=missing.npz"], "missing.npz", marks=pytest.mark.slow),
    ],
)
@pytest.mark.slow
def test_a_mistake_gets_one_line(tmp_path, arguments, message):
    result = script("calibrate.py", *arguments, cwd=tmp_path, check=False)
    assert result.returncode == 1
    (line,) = result.stderr.splitlines()
    assert message in line
