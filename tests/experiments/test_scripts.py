import csv

import numpy as np
import pytest

import transts_jax as tj
from tests.processes import DIGITS, python, script


def read_results(workdir):
    with (workdir / "results.csv").open() as file:
        return {row["method"]: row for row in csv.DictReader(file)}


@pytest.fixture(scope="module")
def digits_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("digits")
    script("calibrate.py", DIGITS, "--config.noise.rate=0.3", cwd=folder)
    return folder / "runs/digits-noise.rate=0.3"


def test_trains_calibrates_and_reports(digits_run):
    results = read_results(digits_run)
    assert {"uncalibrated", *tj.methods()} <= set(results)
    assert float(results["transts"]["ece"]) < float(results["temperature"]["ece"]) / 2
    assert (digits_run / "report.html").stat().st_size > 10_000
    scores = tj.load_scores(digits_run / "scores.npz")
    probs = tj.load(digits_run / "calibrators/transts.json").predict_proba(scores.test_logits)
    for name, value in tj.evaluate(probs, scores.test_labels).items():
        assert float(results["transts"][name]) == pytest.approx(value, rel=1e-5)


def test_holds_out_a_noisy_tenth_and_keeps_the_best_epoch(digits_run):
    scores = tj.load_scores(digits_run / "scores.npz")
    assert len(scores.val_labels) == 135
    assert np.mean(scores.val_labels != scores.val_clean_labels) == pytest.approx(0.3, abs=0.1)
    best, last = (
        np.mean(logits.argmax(axis=1) == scores.val_labels)
        for logits in (scores.val_estimator_logits, scores.val_logits)
    )
    assert best > last


def test_a_finished_run_is_reused_and_guarded(digits_run):
    before = (digits_run / "scores.npz").stat().st_mtime_ns
    same = [DIGITS, "--config.noise.rate=0.3", f"--workdir={digits_run}"]
    assert "Already" in script("train.py", *same, "--config.calibrate.percentile=95").stderr
    refused = script("train.py", *same, "--config.seed=1", check=False)
    assert refused.returncode == 1
    assert "seed was 0 and is now 1" in refused.stderr
    assert (digits_run / "scores.npz").stat().st_mtime_ns == before


def test_any_scores_file_needs_no_config(digits_run, tmp_path):
    script("calibrate.py", f"--scores={digits_run / 'scores.npz'}", f"--workdir={tmp_path}")
    assert read_results(tmp_path) == read_results(digits_run)


def test_the_demo_shows_the_cure(tmp_path):
    assert "transts" in python("-m", "transts_jax", "demo", cwd=tmp_path).stdout
    results = read_results(tmp_path / "runs/demo")
    assert float(results["transts"]["ece"]) < float(results["temperature"]["ece"]) / 3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--config=missing.py"], "no config file missing.py"),
        ([DIGITS, "--config.train.epoch=3"], "Did you mean train.epochs?"),
        ([DIGITS, "stray"], "Unexpected argument 'stray'"),
        (["--scores=missing.npz"], "missing.npz"),
    ],
)
def test_a_mistake_gets_one_line(tmp_path, arguments, message):
    result = script("calibrate.py", *arguments, cwd=tmp_path, check=False)
    assert result.returncode == 1
    (line,) = result.stderr.splitlines()
    assert message in line
