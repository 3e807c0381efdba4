import csv
import dataclasses
import logging

import jax
import numpy as np
import pandas as pd
import pytest

import transts_jax as tj
from tests import reference
from transts_jax.noise import corrupt, matrices
from transts_jax.sweeps import batching, bootstrap_rows, default_percentiles

# Sweeps reach poor settings on purpose, and the single fits warn of them.
pytestmark = pytest.mark.filterwarnings("ignore::transts_jax.CalibrationWarning")

NUM_CLASSES = 4
METRICS = ["accuracy", "ece", "adaptive_ece", "classwise_ece", "nll", "brier"]
FRESH = {"transition": "oracle", "noise_rate": 0.2}


def planted(val_rows=600, test_rows=400, seed=0, rate=0.3, **fields):
    rng, matrix = np.random.default_rng(seed), reference.skewed_transition(NUM_CLASSES, rate)
    logits = rng.normal(0, 4, (val_rows + test_rows, NUM_CLASSES))
    probs = np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)
    clean = reference.draw(rng, probs)
    val, test = slice(val_rows), slice(val_rows, None)
    arrays = {
        "val_logits": 2 * logits[val],
        "val_labels": reference.draw(rng, matrix[clean[val]]),
        "val_clean_labels": clean[val],
        "val_estimator_logits": np.log(probs[val] @ matrix),
        "true_transition": matrix,
        "test_logits": 2 * logits[test],
        "test_labels": clean[test],
    }
    return tj.Scores(**arrays | fields)


SCORES = planted()
ANCHOR_AXES = {"percentile": [40, 88, 100], "num_anchors": [1, 10]}


def assert_row_is_a_single_fit(row, scores, labels, true_matrix, transition="anchor", **options):
    rows = slice(None)
    if "bootstrap" in row:
        rows = np.asarray(bootstrap_rows(len(labels), row["bootstrap"]))
    if isinstance(transition, str) and scores.val_estimator_logits is not None:
        options["estimator_logits"] = scores.val_estimator_logits[rows]
    options |= {axis: row[axis] for axis in ("percentile", "num_anchors") if axis in row}
    single = tj.fit(
        scores.val_logits[rows], labels[rows], method="transts", transition=transition, **options
    )
    assert row["temperature"] == pytest.approx(single.temperature, rel=1e-3)
    assert row["at_bound"] == single.diagnostics["at_bound"]
    assert row["converged"]
    error = np.nan if true_matrix is None else np.diag(single.transition - true_matrix).mean()
    assert row["matrix_error"] == pytest.approx(error, abs=1e-5, nan_ok=True)
    probs = single.predict_proba(scores.test_logits)
    names = [name for name in METRICS if name in row]
    for name, value in tj.evaluate(probs, scores.test_labels, metrics=names).items():
        assert row[name] == pytest.approx(value, rel=1e-3, abs=1e-4), name


@pytest.mark.parametrize(
    ("solver", "budget"),
    [
        ("newton", None),
        pytest.param("newton", 1, marks=pytest.mark.slow),
        pytest.param("grid", 900_000, marks=pytest.mark.slow),
    ],
)
def test_anchors_equal_single_fits(solver, budget):
    metrics = ["nll"] if budget else None
    result = tj.sweep(SCORES, **ANCHOR_AXES, solver=solver, metrics=metrics, memory_budget=budget)
    assert [name for name in result if name in METRICS] == (metrics or METRICS)
    assert (result.mode, result.axes) == ("published", ("percentile", "num_anchors"))
    assert result["percentile"].tolist() == [40, 40, 88, 88, 100, 100]
    for row in result.rows():
        assert_row_is_a_single_fit(
            row, SCORES, SCORES.val_labels, SCORES.true_transition, solver=solver
        )


@pytest.mark.slow
def test_stacked_runs_may_be_ragged_and_incomplete():
    ruled_out = np.where(SCORES.val_logits < -12, -np.inf, SCORES.val_logits)
    runs = {
        ("skewed", 0.3, 0): planted(val_logits=ruled_out),
        ("skewed", 0.1, 1): planted(450, 500, 1, 0.1),
        ("real", 0.2, 0): planted(seed=2, val_estimator_logits=None, true_transition=None),
    }
    result = tj.sweep(runs, bootstrap=2, identity_mix=0.05, metrics=["adaptive_ece", "nll"])
    assert len(result.rows()) == 6
    for row in result.rows():
        run = runs[row["noise_kind"], row["noise_rate"], row["seed"]]
        assert_row_is_a_single_fit(row, run, run.val_labels, run.true_transition, identity_mix=0.05)


@pytest.mark.parametrize(
    ("transition", "solver", "extra"),
    [
        pytest.param("confident_learning", "newton", {"bootstrap": 2}, marks=pytest.mark.slow),
        pytest.param(
            "dual_t", "newton", {"percentile": [90, 97], "memory_budget": 1}, marks=pytest.mark.slow
        ),
        ("oracle", "grid", {"seed": [1, 5]}),
    ],
)
def test_fresh_corruption_equals_single_fits(transition, solver, extra):
    known = {"class_map": {0: 2, 1: 2}, "superclasses": [0, 0, 0, 1]}
    builders = {
        "pair_flip": lambda key, rate: matrices.pair_flip(NUM_CLASSES, rate),
        "uneven": lambda key, rate: matrices.uneven(jax.random.split(key)[0], NUM_CLASSES, rate),
        "asymmetric": lambda key, rate: matrices.class_map(np.array([2, 2, 2, 3]), rate),
        "superclass_cycle": lambda key, rate: matrices.class_map(np.array([1, 2, 0, 3]), rate),
    }
    axes = {"noise_kind": list(builders), "noise_rate": [0.1, 0.3], **extra}
    result = tj.sweep(
        SCORES, **axes, **known, transition=transition, solver=solver, metrics=["nll"]
    )
    assert result["mode"].tolist() == ["fresh_corruption"] * 16
    assert result["transition"].tolist() == [transition] * 16
    for row in result.rows():
        key, kind, rate = jax.random.key(row["seed"]), row["noise_kind"], row["noise_rate"]
        noisy = corrupt(
            key, SCORES.val_clean_labels, num_classes=NUM_CLASSES, kind=kind, rate=rate, **known
        )
        matrix = np.asarray(builders[kind](key, rate))
        source = matrix if transition == "oracle" else transition
        labels = np.asarray(noisy.labels)
        assert_row_is_a_single_fit(row, SCORES, labels, matrix, source, solver=solver)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("first", "second"),
    [
        (
            {"percentile": [96, 97, 98, 99, 100], "num_anchors": 5, "bootstrap": 3},
            {"percentile": [20, 30, 40, 50, 60.5], "num_anchors": 40, "bootstrap": 3},
        ),
        (
            FRESH | {"noise_kind": "symmetric", "seed": range(5)},
            FRESH | {"noise_kind": "uneven", "seed": range(5, 10), "noise_rate": 0},
        ),
    ],
)
def test_one_compilation_serves_all_chunks_and_other_values(first, second, caplog):
    two_at_once = 2 * batching.setting_bytes(300, 0, NUM_CLASSES, 64, "newton")
    with jax.log_compiles(), caplog.at_level(logging.WARNING):
        for seed, axes in enumerate([first, second]):
            scores = planted(300, seed=seed)
            result = tj.sweep(
                scores, **axes, metrics=[], memory_budget=two_at_once, bootstrap_seed=seed
            )
    assert sum(message.startswith("Compiling") for message in caplog.messages) == 1
    assert not result.keys() & set(METRICS)


def test_test_labels_change_no_temperature():
    other = dataclasses.replace(SCORES, test_labels=np.roll(SCORES.test_labels, 1))
    before, after = tj.sweep(SCORES, **ANCHOR_AXES), tj.sweep(other, **ANCHOR_AXES)
    np.testing.assert_array_equal(before["temperature"], after["temperature"])
    assert (before["accuracy"] > after["accuracy"]).all()


def test_the_table_reaches_csv_and_pandas(tmp_path):
    runs = {("=1+1", 0.3, 0): planted(true_transition=None)}
    result = tj.sweep(runs, percentile=np.float32([90, 95, 99.6]), num_anchors=[1, 10])
    result.to_csv(tmp_path / "sweep.csv")
    with (tmp_path / "sweep.csv").open() as file:
        *_, last = csv.DictReader(file)
    assert ",".join(last) == (
        "mode,transition,noise_kind,noise_rate,seed,percentile,num_anchors,temperature,converged,"
        "at_bound,num_steps,accuracy,ece,adaptive_ece,classwise_ece,nll,brier"
    )
    assert (last["noise_kind"], last["percentile"]) == ("'=1+1", "99.6")
    assert float(last["ece"]) == pytest.approx(result["ece"][-1])
    frame = pd.DataFrame(result)
    assert frame.to_dict("records") == result.rows()


@pytest.mark.parametrize(("num_classes", "lowest"), [(2, 50), (10, 90), (100, 99)])
def test_default_percentiles_follow_the_class_share(num_classes, lowest):
    np.testing.assert_allclose(default_percentiles(num_classes), np.linspace(lowest, 100, 11))


@pytest.mark.parametrize(("budget", "size"), [(1, 1), (39, 3), (100, 6), (10**6, 11)])
def test_chunks_are_even_and_within_the_budget(budget, size):
    assert batching.chunk_size(11, 10, budget) == size


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"percentile": [94, 0.97]}, "above 1 and at most 100"),
        ({"percentile": []}, "percentile is empty"),
        ({"percentile": [94, 94.0]}, "twice"),
        ({"percentile": [[90, 95]]}, "single numbers"),
        ({"num_anchors": [2.5]}, "whole number"),
        ({"bootstrap": [0, 1]}, "number of draws"),
        ({"solver": "adam"}, "newton, grid"),
        ({"metrics": ["eec"]}, "Unknown metric"),
        ({"memory_budget": 0}, "number of bytes"),
        ({"noise_rate": [0.2]}, "Anchors never read labels"),
        ({"transition": "dual_t"}, "needs noise_rate"),
        (FRESH | {"noise_rate": 20}, "fraction"),
        (FRESH | {"noise_kind": "instance_dependent"}, "depends on each input"),
        (FRESH | {"noise_kind": "asymmetric"}, "class_map="),
        (FRESH | {"noise_kind": "sym"}, "Choose from"),
        (FRESH | {"percentile": 94}, "no percentile"),
        (FRESH | {"scores": planted(val_clean_labels=None)}, "needs val_clean_labels"),
        (FRESH | {"scores": {("symmetric", 0.2, 0): SCORES}}, "from their keys"),
        ({"scores": {"run": SCORES}}, "noise_kind, noise_rate, seed"),
        ({"scores": SCORES.val_logits}, "must be a Scores"),
    ],
)
def test_a_bad_request_says_why(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        tj.sweep(**{"scores": SCORES} | options)
