"""Studies over a folder of scores files."""

import csv
import io
import shutil
import sys

import numpy as np
import pytest
from scipy.special import log_softmax

from tests.processes import PROJECT, python, script
from transts_jax.scores import Scores
from transts_jax.studies import Study, Table, calibrators, load_study, metrics, scores_files, vary
from transts_jax.studies.jobs import jobs_for
from transts_jax.studies.outcomes import Outcomes
from transts_jax.studies.own_code import own_code_digest
from transts_jax.studies.plan import Planner, check_applies
from transts_jax.studies.summaries import fill
from transts_jax.studies.tables import to_csv

BARE = calibrators("uncalibrated")
# It divides the logits by a constant that it imports late, so its NLL can be worked out.
METHOD = """
import os, jax
from transts_jax.calibrators import METHODS, Fitted, Method

def fit(logits, labels, transition=None, *, weights=None):
    import constants
    if logits.shape[1] == 5:
        os._exit(3)
    return Fitted({"scale": jax.numpy.asarray(1 / constants.DIVISOR)}, {})

METHODS.register("mine", Method(fit, lambda params, x: jax.nn.softmax(params["scale"] * x)))
"""
STUDY = """
import calibrate
from transts_jax.studies import Study, Table, calibrators, scores_files

def get_config():
    rows, columns = calibrators("uncalibrated", "mine"), scores_files("files")
    return Study([Table("nll", "", rows=rows, columns=columns, settings={"metric": "nll"})])
"""


@pytest.fixture(autouse=True)
def _own_import_path(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))


def save(path, seed=0, shape=(200, 3), **more):
    """Writes scores, and returns their NLL as a function of the temperature."""
    rng = np.random.default_rng(seed)
    logits = 2 * rng.normal(size=(2, *shape))
    labels = (logits + rng.gumbel(size=logits.shape)).argmax(axis=2)
    splits = {"val_logits": logits[0], "val_labels": labels[0]}
    Scores(**splits, test_logits=logits[1], test_labels=labels[1], **more).save(path)
    return lambda by=1: -log_softmax(logits[1] / by, axis=1)[np.arange(shape[0]), labels[1]].mean()


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    return folder


def seeds_by_label(files):
    return [(x.label, list(x.settings["scores"].by_seed)) for (x,) in files.lines]


def cells_of(rows, columns, **settings):
    table = Table("t", "T", rows=rows, columns=columns, settings={"metric": "nll"} | settings)
    return Planner().cells(Study([table]))


def run(cells, workdir):
    for job in jobs_for(cells, None, workdir):
        try:
            job()
        except (ValueError, OSError):
            assert job.failure
    return fill(cells, workdir, "")[0]


def test_files_are_labelled_by_name_in_natural_order_and_pooled_only_on_request(tmp_path):
    names = "n20_seed10", "n20_seed2", "n5-seed=0_big", "alone", "._n20_seed2"
    touch(tmp_path, "notes.txt", *(f"{name}.npz" for name in names))
    labels = ["alone", "n5-seed=0_big", "n20_seed2", "n20_seed10"]
    assert seeds_by_label(scores_files(tmp_path)) == [(label, [None]) for label in labels]
    pooled = [("alone", [None]), ("n5_big", [0]), ("n20", [2, 10])]
    assert seeds_by_label(scores_files(tmp_path, pool="seed")) == pooled


def test_the_runs_of_a_folder_go_by_their_own_folders(tmp_path):
    touch(tmp_path, "a-seed=0/scores.npz", "a-seed=1/scores.npz")
    assert seeds_by_label(scores_files(tmp_path, "*/scores.npz", pool="seed")) == [("a", [0, 1])]
    with pytest.raises(FileNotFoundError, match=r"use the pattern '\*/scores.npz'"):
        scores_files(tmp_path)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda x: scores_files(x / "absent"), "no folder of scores at .*absent"),
        (lambda x: scores_files(x / "a.npz"), "is a file"),
        (lambda x: scores_files(x, "b*.npz"), r"no file that matches 'b\*.npz'"),
        (lambda x: scores_files(x, "/a.npz"), "names files in the folder"),
        (lambda x: scores_files(x, pool="run"), "No file .* has 'run' and then a number"),
        (lambda x: scores_files(x, pool=True), "word before a seed's number"),
        (lambda x: scores_files(x, pool="seed"), "a.npz and .*a_seed0.npz would both be 'a'"),
        (lambda x: cells_of(BARE, vary("scores", "a.npz")), r"scores_files\(FOLDER\)"),
        (lambda x: cells_of(calibrators("npc"), scores_files(x)), "Use npc_frozen"),
        (lambda x: cells_of(calibrators("absent"), scores_files(x)), "--import FILE"),
        (lambda x: cells_of(vary("noise.rate", 0.1), scores_files(x)), "already trained"),
        (lambda x: check_applies(cells_of(BARE, scores_files(x)), {}, [0]), "is for training"),
        (
            lambda x: check_applies(cells_of(BARE, scores_files(x)), {"train.epochs": 1}, None),
            "train.epochs would have no effect",
        ),
    ],
)
def test_a_mistake_is_named_before_anything_runs(tmp_path, mistake, message):
    with pytest.raises((ValueError, TypeError, OSError), match=message):
        mistake(touch(tmp_path, "a.npz", "a_seed0.npz"))


def test_a_relative_folder_is_beside_the_study_or_else_in_the_working_directory(
    tmp_path, monkeypatch
):
    touch(tmp_path, "paper/files/beside.npz", "files/here.npz")
    (tmp_path / "paper/words_beside.py").write_text("TITLE = 'From beside'")
    text = STUDY.replace("calibrate", "words_beside", 1).replace('""', "words_beside.TITLE")
    (tmp_path / "paper/own.py").write_text(text)
    monkeypatch.chdir(tmp_path)
    (table,) = load_study("paper/own.py").tables
    assert (table.title, seeds_by_label(table.columns)) == ("From beside", [("beside", [None])])
    shutil.rmtree(tmp_path / "paper/files")
    assert seeds_by_label(load_study("paper/own.py").tables[0].columns) == [("here", [None])]
    del sys.modules["words_beside"]


def test_pooled_files_give_a_mean_and_a_bad_one_fails_alone(tmp_path):
    a = [save(tmp_path / f"a_seed{seed}.npz", seed)() for seed in (1, 7)]
    b = save(tmp_path / "b_seed1.npz", shape=(150, 2))()
    (tmp_path / "b_seed2.npz").write_bytes((tmp_path / "b_seed1.npz").read_bytes()[:-99])
    np.savez(tmp_path / "c.npz", logits=np.ones(3))
    (tmp_path / "d.npz").symlink_to("gone.npz")
    rows = calibrators("uncalibrated", "oracle_clean_labels", "npc_frozen")
    filled = run(cells_of(rows, scores_files(tmp_path, pool="seed")), tmp_path / "work")
    found = list(csv.DictReader(io.StringIO(to_csv(filled))))
    assert [x["status"] for x in found] == ["done", "partial"] + ["failed"] * 10
    figures = [float(found[0][x]) for x in ("mean", "std", "seed_1", "seed_7")]
    assert figures == pytest.approx([np.mean(a), np.std(a, ddof=1), *a], rel=1e-4)
    assert (float(found[1]["mean"]), found[0]["seed_2"]) == (pytest.approx(b, rel=1e-4), "")
    causes = {
        1: "b_seed2.npz is not a scores file",
        2: "c.npz is not a scores file: it lacks val_logits",
        3: "No such file",
        4: f"no val_clean_labels. ({tmp_path / 'a_seed1.npz'})",
        8: "no train_logits, train_embeddings",
    }
    assert all(cause in found[place]["notes"] for place, cause in causes.items())
    assert filled.contents == "NLL: mean ± standard deviation over each cell's 1 to 2 seeds."


def test_a_changed_file_is_scored_again_and_no_other(tmp_path):
    def cells():
        return cells_of(BARE, scores_files(tmp_path))

    a, _ = save(tmp_path / "a.npz", 0), save(tmp_path / "b.npz", 1)
    run(cells(), work := tmp_path / "work")
    assert jobs_for(cells(), None, work) == []
    (late, _) = jobs_for(cells(), None, work, rescore=True)[::-1]
    b = save(tmp_path / "b.npz", 2)
    assert [job.file.path.name for job in jobs_for(cells(), None, work)] == ["b.npz"]
    assert [x.mean for x in run(cells(), work).summaries] == pytest.approx([a(), b()], rel=1e-4)
    with pytest.raises(ValueError, match="has changed since the study began"):
        late()


def test_the_legend_names_the_files_whose_test_labels_are_noisy(tmp_path):
    save(tmp_path / "a.npz")
    save(tmp_path / "b.npz", test_labels_noisy=True)
    table = Table("t", "T", rows=scores_files(tmp_path), columns=metrics("ece"))
    (filled,) = fill(Planner().cells(Study([table])), tmp_path, "")
    assert filled.legend == (
        "ECE %: a single run in each cell. Estimated from noisy test labels, with a correction: b."
    )


def test_the_hash_of_own_code_follows_imports_and_ignores_other_files(tmp_path):
    touch(tmp_path, "constants.py", "tools/more.py", "plots.py")
    (tmp_path / "own.py").write_text("def fit():\n import constants\n from tools.more import x")
    hashes = [own_code_digest([tmp_path / "own.py"])]
    for name in ("plots", "constants", "tools/more", "own"):
        (tmp_path / f"{name}.py").write_text("x = 1")
        hashes.append(own_code_digest([tmp_path / "own.py"]))
    assert (hashes[0] == hashes[1], len(set(hashes))) == (True, 4)


def own_paper(folder):
    folder.mkdir()
    # The project has a script of this name too.
    (folder / "calibrate.py").write_text(METHOD)
    (folder / "constants.py").write_text("DIVISOR = 2")
    (folder / "own.py").write_text(STUDY)
    return folder


def means(path):
    return [float(x["mean"] or "nan") for x in csv.DictReader(path.read_text().splitlines())]


@pytest.mark.slow
@pytest.mark.parametrize("where", [[], ["--cluster=local"]])
def test_a_method_beside_the_study_is_fitted_again_after_an_edit(tmp_path, where):
    nll = save(own_paper(tmp_path / "paper") / "files/a.npz")
    command = "study.py", "--config=paper/own.py", "--workdir=.", *where
    script(*command, cwd=tmp_path)
    assert means(tmp_path / "tables/own/nll.csv") == pytest.approx([nll(), nll(2)], rel=1e-4)
    assert "1 finished, 0 to score" in script(*command, cwd=tmp_path).stdout
    (tmp_path / "paper/constants.py").write_text("DIVISOR = 0.5")
    assert script(*command, "--plan", cwd=tmp_path).stdout.count("1 done, 1 not run") == 1
    script(*command, cwd=tmp_path)
    assert means(tmp_path / "tables/own/nll.csv") == pytest.approx([nll(), nll(0.5)], rel=1e-4)
    assert len(Outcomes.load(next(tmp_path.glob("scored/*"))).by_key) == 2


@pytest.mark.slow
def test_one_command_needs_no_study_file_and_no_training_package_and_survives_a_crash(tmp_path):
    paper = own_paper(tmp_path / "paper")
    shapes = {"a": (200, 3), "b": (200, 5), "c": (150, 2)}
    a, b, c = (save(paper / f"files/{name}.npz", shape=x) for name, x in shapes.items())
    absent = "flax", "filelock", "grain", "orbax", "tensorboardX", "tensorflow_datasets"
    hiding = f"import sys; sys.modules.update(dict.fromkeys({absent}))"
    (tmp_path / "sitecustomize.py").write_text(hiding)
    flags = "--scores=files", "--import=calibrate.py", "--methods=uncalibrated,mine"
    command = PROJECT / "study.py", *flags, "--metrics=nll"
    result = python(*command, cwd=paper, check=False, PYTHONPATH=f"{tmp_path}:{PROJECT}")
    assert (result.returncode, "ended with status 3" in result.stderr) == (1, True)
    tables = paper / "runs/studies/tables/files"
    expected = [a(), a(2), b(), np.nan, c(), c(2)]
    assert means(tables / "nll.csv") == pytest.approx(expected, rel=1e-4, nan_ok=True)
    assert rf"a & \textbf{{{a():.3f}}} & {a(2):.3f} \\" in (tables / "nll.tex").read_text()
    assert (tables / "nll.pdf").read_bytes().startswith(b"%PDF")


@pytest.mark.slow
def test_the_example_runs(tmp_path):
    script("examples/own_paper/make_scores.py", cwd=tmp_path)
    flags = f"--config={PROJECT}/examples/own_paper/paper.py", "--only=calibrator=Ours,temp*"
    script("study.py", *flags, cwd=tmp_path)
    errors = means(tmp_path / "runs/studies/tables/paper/main.csv")
    assert errors[20] < 0.1 < 0.2 < errors[4]
