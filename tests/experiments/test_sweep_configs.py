import csv

import pytest

import transts_jax as tj
from tests.processes import PROJECT, script
from transts_jax.experiments import example, run
from transts_jax.experiments.config_files import load_config
from transts_jax.experiments.sweep import check_sweep, configs_to_stack, run_sweep
from transts_jax.experiments.workdir import changes
from transts_jax.report.sweep import write_sweep

TAU_SWEEP, NOISE_SWEEP = (f"{PROJECT}/configs/{name}_sweep.py" for name in ("tau", "noise"))


def read(path):
    with path.open() as file:
        return list(csv.DictReader(file))


@pytest.mark.slow
def test_the_tau_sweep_trains_nothing_and_leaves_transts_alone(tmp_path):
    printed = script("calibrate.py", f"--config={TAU_SWEEP}", cwd=tmp_path).stdout
    workdir = tmp_path / "runs/tau_sweep"
    rows, results = read(workdir / "sweep.csv"), read(workdir / "results.csv")
    assert [float(row["percentile"]) for row in rows] == list(range(90, 101))
    assert float(rows[0]["matrix_error"]) < 0 < float(rows[-1]["matrix_error"])
    assert [row["method"] for row in results] == ["uncalibrated", "temperature", "transts"]
    assert results[-1]["temperature"] not in [row["temperature"] for row in rows]
    assert not (workdir / "checkpoints").exists()
    (ece,) = (line.split()[2:] for line in printed.splitlines() if line.startswith("ECE %"))
    assert ece == [f"{100 * float(row['ece']):.2f}" for row in [results[0], *rows]]
    page = (workdir / "report.html").read_text(encoding="utf-8")
    assert "Published TransTS" in printed
    assert "Published TransTS" in page
    assert 'alt="The sweep' in page


@pytest.mark.slow
def test_the_noise_sweep_stacks_shared_runs(tmp_path):
    config, workdir = load_config(f"{NOISE_SWEEP}:quick"), tmp_path / "run"
    config.model.width, config.train.epochs = 16, 2
    config.sweep.noise_kind, config.sweep.noise_rate = ("symmetric", "pair_flip"), (0.4,)
    config.sweep.metrics = ("nll",)
    own = run.train(config, workdir)
    stacked = run.train_for_sweep(config, workdir, own)
    assert stacked["symmetric", 0.4, 0] is own
    (shared,) = tmp_path.glob("estimators/*/scores.npz")
    assert tj.load_scores(shared).true_transition[0, 1] == pytest.approx(0.4, abs=0.12)
    written = shared.stat().st_mtime_ns
    result = run_sweep(own, config, run.train_for_sweep(config, workdir, own))
    assert shared.stat().st_mtime_ns == written
    assert (result.mode, result["noise_kind"].tolist()) == ("published", ["symmetric", "pair_flip"])


def test_config_fields_reach_fresh_corruption():
    config, scores = load_config(TAU_SWEEP), example.load_example()
    config.sweep.noise_rate, config.sweep.metrics = (0.2,), ("nll",)
    with pytest.raises(ValueError, match="Anchors never read labels"):
        run_sweep(scores, config, None)
    config.sweep.transition = "oracle"
    result = run_sweep(scores, config, None)
    assert (result.mode, result["matrix_error"].tolist()) == ("fresh_corruption", [0])


def test_a_sweep_is_no_part_of_training():
    plain, swept = (load_config(f"{PROJECT}/configs/cifar10_sym.py") for _ in range(2))
    swept.sweep.default_percentiles = True
    swept.sweep.noise_kind, swept.sweep.noise_rate = ("none", "uneven"), (0.2, 0.4)
    assert not changes(plain, swept)
    assert list(configs_to_stack(swept)) == [("none", 0, 0), ("uneven", 0.2, 0), ("uneven", 0.4, 0)]


@pytest.mark.parametrize(
    ("field", "value", "message"),
    [
        ("noise_kind", ("sym",), "Unknown kind of noise"),
        ("percentile", (0.94,), "above 1"),
        ("transition", "dual_t", "depends on each input"),
    ],
)
def test_a_mistake_shows_before_training(field, value, message):
    config = load_config(NOISE_SWEEP)
    config.sweep[field] = value
    with pytest.raises(ValueError, match=message):
        check_sweep(config)


def test_a_config_sweeps_methods_over_fresh_noise_and_writes_a_papers_files(tmp_path):
    config = load_config(TAU_SWEEP)
    config.sweep.method, config.sweep.val_size = ("uncalibrated", "temperature+oracle"), (100, 400)
    config.sweep.noise_rate, config.sweep.metrics = (0.2,), ("ece",)
    assert list(configs_to_stack(config)) == [(config.noise.kind, 0.2, config.seed)]
    config.sweep.corrupt_afresh = True
    result = run_sweep(example.load_example(), config, None)
    assert result.axes == ("method", "noise_kind", "noise_rate", "seed", "val_size")
    assert result["ece"][0] == result["ece"][1] > result["ece"][3]
    table, latex, figure = write_sweep(result, tmp_path)
    assert len(read(table)) == 4
    assert "Validation rows & uncalibrated & temperature+oracle" in latex.read_text()
    assert figure.read_bytes().startswith(b"%PDF")
