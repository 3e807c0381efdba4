"""`study.py` with real jobs: on this machine, and through submitit."""

import csv
from pathlib import Path

from tests.processes import PROJECT, script
from tests.studies.tiny import get_config
from transts_jax.studies.jobs import jobs_for, run_jobs
from transts_jax.studies.plan import Planner

TINY = Path(__file__).with_name("tiny.py")


def statuses(workdir, table):
    with (workdir / f"tables/{table}.csv").open() as file:
        return [row["status"] for row in csv.DictReader(file)]


def test_a_failed_estimator_fails_only_the_runs_that_need_it(tmp_path):
    study = get_config()
    cells = Planner().cells(study) + Planner({"noise.rate": 0.1}).cells(study)
    started = []

    def execute(jobs):
        for job in jobs:
            started.append((job.config.noise.rate, job.config.train.loss))
            if job.config.noise.rate == 0.1:
                yield job, "Out of memory."
            else:
                job()
                yield job, None

    failures = run_jobs(jobs_for(cells, str(TINY), tmp_path), execute)
    assert started == [(0.4, "cross_entropy"), (0.1, "cross_entropy"), (0.4, "gce")]
    assert [x.split(",")[0] for x in failures.values()] == ["Out of memory.", "Its estimator"]
    assert not (tmp_path / "estimators").exists()
    assert [x.config.noise.rate for x in jobs_for(cells, str(TINY), tmp_path)] == [0.1, 0.1]


def test_a_job_killed_on_the_cluster_is_resumed_by_the_same_command(tmp_path):
    # The job kills itself in its second epoch, once, as the kernel does when memory runs out.
    study = tmp_path / "killed.py"
    study.write_text(
        "import os, pathlib, signal\n"
        "from tests.studies.tiny import get_config\n"
        "from transts_jax.training.monitoring import Curves\n"
        f"mark, write = pathlib.Path({str(tmp_path / 'killed')!r}), Curves.write\n"
        "def dying(curves, records):\n"
        "    write(curves, records)\n"
        "    if len(records) > 1 and not mark.exists():\n"
        "        mark.touch()\n"
        "        os.kill(os.getpid(), signal.SIGKILL)\n"
        "Curves.write = dying\n"
    )
    command = f"--config={study}", f"--workdir={tmp_path}", "--cluster=local", "--only=loss=cross*"
    killed = script("study.py", *command, check=False)
    assert killed.returncode == 1
    assert "stopped before it finished" in killed.stderr
    assert statuses(tmp_path, "killed/tiny") == ["failed", "not run"] * 2
    assert "1 to train" in script("study.py", *command).stdout
    assert statuses(tmp_path, "killed/tiny") == ["done", "not run"] * 2
    assert any("Resuming" in log.read_text() for log in tmp_path.glob("submitit/*_log.*"))


def test_ones_own_calibrator_joins_a_finished_table_and_ones_own_trainer_trains(tmp_path):
    shared = f"--workdir={tmp_path}", "--seeds=0", "--set=train.epochs=2", "--only=noise=symmetric"
    small, own = (
        f"--config={PROJECT / x}.py" for x in ("configs/studies/small", "examples/own_methods")
    )
    script("study.py", small, *shared, "--only=trainer=standard", "--only=calibrator=uncal*")
    (scores,) = tmp_path.glob("*/scores.npz")
    written = scores.stat().st_mtime_ns
    added = "--only=trainer=standard,bootstrapping", "--only=calibrator=normalised"
    result = script("study.py", own, *shared, *added)
    assert "1 to train, 1 to score without training" in result.stdout
    assert "Run with train.epochs=2, so not at the scale" in result.stdout
    assert scores.stat().st_mtime_ns == written
    (table,) = tmp_path.glob("tables/own_methods-*/digits.csv")
    rows = csv.DictReader(table.read_text().splitlines())
    done = {(x["trainer"], x["calibrator"]) for x in rows if x["status"] == "done"}
    assert {("standard", "normalised"), ("bootstrapping", "normalised")} <= done
    assert {x.suffix for x in table.parent.iterdir()} == {".csv", ".md", ".tex", ".png"}
