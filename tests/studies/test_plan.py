"""From axes to cells and jobs, with nothing trained."""

import csv
import dataclasses

import numpy as np
import pytest

from tests.processes import PROJECT
from tests.runs import short_config
from transts_jax.experiments.builders import create_method
from transts_jax.experiments.config_files import load_config
from transts_jax.experiments.workdir import requested_arrays
from transts_jax.studies import Study, Table, axis, calibrators, load_study, metrics, plan, vary
from transts_jax.studies.cost import CostModel, Speed
from transts_jax.studies.jobs import jobs_for
from transts_jax.studies.local import Slot, find_slots
from transts_jax.studies.outcomes import Outcome, Outcomes
from transts_jax.studies.papers import noises, percentiles
from transts_jax.studies.plan import Planner, select
from transts_jax.studies.study import labels_of
from transts_jax.training import machine

LOSSES = vary("train.loss", "mmce", "mbls", name="loss")
BOTH = calibrators("temperature", "transts")


def study_of(rows, columns, seeds=(0,), **options):
    settings = {"config": short_config()} | options.pop("settings", {})
    table = Table("t", "T", rows=rows, columns=columns, settings=settings, **options)
    return Study([table], seeds=seeds)


def cells_of(*axes, **options):
    return Planner().cells(study_of(*axes, **options))


def labels(lines):
    return [" ".join(labels_of(line)) for line in lines.lines]


def test_axes_multiply_add_filter_and_extend_in_order():
    both = LOSSES * BOTH
    assert labels(both) == ["mmce temperature", "mmce transts", "mbls temperature", "mbls transts"]
    assert labels(both.only("transts")) == ["mmce transts", "mbls transts"]
    assert labels(BOTH + calibrators("auto")) == ["temperature", "transts", "auto"]
    assert labels(both.extended(calibrators("auto")))[2::3] == ["mmce auto", "mbls auto"]


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: LOSSES + BOTH, "same names"),
        (lambda: BOTH + BOTH, "label twice"),
        (lambda: BOTH.only("transt"), "Unknown label 'transt'"),
        (lambda: BOTH.renamed({"transt": "Ours"}), "Unknown label 'transt'"),
        (lambda: BOTH.renamed({"transts": "temperature"}), "label twice"),
        (lambda: noises("Sym20"), "Labels look like"),
        (lambda: study_of(BOTH, BOTH), "already taken"),
        (lambda: study_of(BOTH, LOSSES, seeds=(1, 1)), "distinct seeds"),
        (lambda: study_of(BOTH, LOSSES).extended(metrics("ece")), "No table has"),
        (lambda: Table("../t", "T", rows=BOTH, columns=LOSSES), "suit a file"),
        (lambda: cells_of(BOTH, vary("train.los", "mmce")), "train.loss"),
        (lambda: cells_of(BOTH, vary("train.loss", "mcme")), "mmce"),
        (lambda: cells_of(BOTH, vary("train.method", "jocr")), "jocor"),
        (lambda: cells_of(BOTH, vary("train.epochs", "many")), "train.epochs cannot be"),
        (lambda: cells_of(calibrators("transt"), LOSSES), "transts"),
        (lambda: cells_of(BOTH, metrics("ec")), "Unknown metric"),
        (lambda: cells_of(BOTH, vary("seed", 1, 2)), "Give it seeds"),
        (lambda: cells_of(BOTH, vary("calibrate.transition", "auto")), "METHOD.ESTIMATOR"),
        (lambda: cells_of(calibrators("denoise_ts+auto"), LOSSES), "drop .auto"),
        (lambda: cells_of(BOTH, vary("options", {"bins": 3})), "no option 'bins'"),
        (lambda: load_study(str(PROJECT / "configs/digits.py")), "not a study"),
    ],
)
def test_a_mistake_is_named_before_anything_runs(mistake, message):
    with pytest.raises((ValueError, TypeError), match=message):
        mistake()


def test_a_row_overrides_its_column_and_the_command_line_overrides_both():
    rows = axis("row", {"a": {"noise.rate": 0.1}})
    columns = axis("column", {"b": {"noise.rate": 0.2, "train.epochs": 7}})
    study = study_of(rows, columns, settings={"train.epochs": 5})
    config = Planner().cells(study)[0].repeats[0][0].config
    assert (config.noise.rate, config.train.epochs) == (0.1, 7)
    assert Planner({"noise.rate": 0.3}).cells(study)[0].repeats[0][0].config.noise.rate == 0.3


def test_losses_share_an_estimator_for_each_noise_and_seed(tmp_path):
    cells = cells_of(LOSSES * BOTH, noises("Sym-20", "IDN-40"), seeds=(0, 1))
    jobs = {job.name: job for job in jobs_for(cells, "study.py", tmp_path)}
    waiting = [job for job in jobs.values() if job.estimator]
    assert (len(jobs), len(waiting)) == (12, 8)
    for job in waiting:
        theirs = jobs[job.estimator].config
        assert theirs.train.loss == "cross_entropy"
        assert (theirs.seed, theirs.noise.kind) == (job.config.seed, job.config.noise.kind)


def test_options_of_calibration_share_one_run_and_only_what_is_missing_is_asked(tmp_path):
    cells = cells_of(percentiles(90, 95), metrics("ece", "temperature"))
    (job,) = jobs_for(cells, "study.py", tmp_path)
    first, second = (request.key for request in job.requests)
    Outcomes(job.workdir, {first: Outcome({"ece": 0.1}, [])}).save()
    (job,) = jobs_for(cells, "study.py", tmp_path)
    assert [request.key for request in job.requests] == [second]
    assert [request.key for request in job.finished] == [first]
    assert jobs_for(cells, "study.py", tmp_path, rescore=True) == []
    (job.workdir / "scores.npz").touch()
    assert len(jobs_for(cells, "study.py", tmp_path, rescore=True)[0].requests) == 2


@pytest.mark.parametrize(
    "settings",
    [{"calibrator": "npc"}, {"calibrator": "transts", "calibrate.anchor_split": "train"}],
)
def test_an_estimator_stores_what_its_dependants_read(tmp_path, settings):
    jobs = jobs_for(cells_of(LOSSES, metrics("ece"), settings=settings), "study.py", tmp_path)
    assert len({"train_estimator_logits" in requested_arrays(job.config) for job in jobs}) == 1


def test_ones_own_data_names_a_run_by_its_place_and_content(tmp_path):
    def name(folder, content):
        folder.mkdir(exist_ok=True)
        (folder / "images.npz").write_bytes(content)
        plan._contents.cache_clear()
        return plan.run_name(short_config(data__name="npz", data__dir=str(folder)))

    first = name(tmp_path / "a", b"12")
    assert name(tmp_path / "a", b"12") == first
    assert first not in (name(tmp_path / "a", b"21"), name(tmp_path / "b", b"12"))
    moved = [plan.run_name(short_config(data__name="cifar10", data__dir=x)) for x in "ab"]
    assert moved[0] == moved[1]


def test_filters_combine_and_take_patterns():
    cells = cells_of(LOSSES * BOTH, noises("Sym-20", "Sym-40", "IDN-40"))
    chosen = select(cells, {"noise": ["sym*"], "loss": ["mbls"], "calibrator": ["transts"]})
    assert [cell.labels["noise"] for cell in chosen] == ["Sym-20", "Sym-40"]
    with pytest.raises(ValueError, match="Choose from: mmce, mbls"):
        select(cells, {"loss": ["focal"]})


def test_each_gpu_gets_one_job(monkeypatch):
    monkeypatch.setattr(machine, "visible_gpus", lambda: ["2", "5"])
    assert find_slots() == [Slot("2"), Slot("5")]
    with pytest.raises(ValueError, match="one of 2 GPUs"):
        find_slots(3)


@pytest.mark.parametrize(
    "name",
    ["small", *(pytest.param(x, marks=pytest.mark.slow) for x in ("transts", "npc", "reduced"))],
)
def test_every_cell_of_a_shipped_study_is_a_valid_run(name):
    study = dataclasses.replace(load_study(f"{PROJECT}/configs/studies/{name}.py"), seeds=(0,))
    sizes = [len(table.rows.lines) * len(table.columns.lines) for table in study.tables]
    cells = Planner().cells(study)
    assert len(cells) == sum(sizes)
    for name, config in {run.name: run.config for x in cells for run, _ in x.repeats}.items():
        assert config.data.val_fraction or not create_method(config, 10, 1000).needs_hold_out, name


@pytest.mark.parametrize("name", ["transts", "npc"])
def test_every_published_figure_finds_its_cell(name):
    for table in load_study(f"{PROJECT}/configs/studies/{name}.py").tables:
        if table.published:
            _, *rows = csv.reader(table.published.file.read_text().splitlines())
            printed = [x for row in rows for x in row[len(table.rows.names) :] if x]
            places = [(row, column) for row in table.rows.lines for column in table.columns.lines]
            shown = [table.published.figure(*place) for place in places]
            assert sorted(filter(None, shown)) == sorted(printed), table.name


def test_the_headline_cells_hold_the_papers_figures():
    tables = {x.name: x for x in load_study(f"{PROJECT}/configs/studies/transts.py").tables}
    table = tables["table3"]
    rows = table.rows.only("mmce").only("uncalibrated", "temperature", "transts")
    found = [table.published.figure(row, table.columns.lines[0]) for row in rows.lines]
    assert found == ["13.40", "13.88", "2.80"]


def test_a_run_on_features_has_a_cost_that_grows_with_its_rows(tmp_path):
    costs = []
    for count in (200, 20_000):
        rows, labels = np.random.default_rng(0).normal(size=(count, 8)), np.arange(count) % 3
        arrays = {"train_features": rows, "train_labels": labels}
        np.savez(tmp_path / f"{count}.npz", **arrays, test_features=rows, test_labels=labels)
        config = load_config(f"{PROJECT}/configs/features.py")
        config.data.dir = str(tmp_path / f"{count}.npz")
        costs.append(CostModel(Speed(1e9, 1e-3, 1), tmp_path)._training(config))
    assert 0 < 2 * costs[0] < costs[1]
