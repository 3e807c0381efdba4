"""The work that is left for one run. Each job has a process of its own."""

import copy
import dataclasses
import pickle
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from ml_collections import ConfigDict

from transts_jax.core.compilation import use_persistent_cache
from transts_jax.core.problems import exit_on_user_error
from transts_jax.experiments import run
from transts_jax.experiments.workdir import Workdir
from transts_jax.report import UNCALIBRATED
from transts_jax.studies.outcomes import Outcomes
from transts_jax.studies.plan import Cell, Run
from transts_jax.studies.scoring import Request, score
from transts_jax.studies.study import load_study


@dataclasses.dataclass(frozen=True, eq=False)
class Job:
    """Trains one run if it has to, and scores what is asked of it.

    Attributes:
        study_file: Is loaded first, since it may register methods.
        estimator: The name of a job that has to succeed before this one starts.
    """

    study_file: str
    workdir: Path
    config: ConfigDict
    requests: Sequence[Request]
    estimator: str | None = None

    @property
    def name(self) -> str:
        return self.workdir.name

    @property
    def trains(self) -> bool:
        return not Workdir(self.workdir).scores_file.exists()

    def __call__(self) -> None:
        use_persistent_cache()
        load_study(self.study_file)
        from_scratch, start = not (self.workdir / "run.json").exists(), time.monotonic()
        scores = run.train(self.config, self.workdir)
        outcomes = Outcomes.load(self.workdir)
        outcomes.failure = None
        if from_scratch:
            outcomes.seconds = time.monotonic() - start
        outcomes.save()
        for key, outcome in score(self.requests, scores, self.workdir):
            outcomes.by_key[key] = outcome
            outcomes.save()


def jobs_for(
    cells: Sequence[Cell], study_file: str, folder: Path, *, rescore: bool = False
) -> list[Job]:
    """Returns a job for each run that the cells still need, and for the estimators of those."""
    runs: dict[str, Run] = {}
    requests: dict[str, dict[str, Request]] = {}
    for planned, request in (repeat for cell in cells for repeat in cell.repeats):
        runs.setdefault(planned.name, planned)
        requests.setdefault(planned.name, {})[request.key] = request
    left = {}
    for name, asked in requests.items():
        outcomes = Outcomes.load(folder / name)
        if missing := [x for key, x in asked.items() if rescore or not outcomes.has(key)]:
            left[name] = missing

    def untrained(planned: Run) -> bool:
        return not Workdir(folder / planned.name).scores_file.exists()

    waits_for = {}
    for name in list(left):
        estimator = runs[name].estimator
        if estimator and untrained(runs[name]) and untrained(estimator):
            waits_for[name] = estimator.name
            runs.setdefault(estimator.name, estimator)
            left.setdefault(estimator.name, [Request(estimator.config, UNCALIBRATED)])
    return [
        Job(study_file, folder / name, _recording(runs[name], x), x, waits_for.get(name))
        for name, x in left.items()
    ]


def _recording(planned: Run, requests: Sequence[Request]) -> ConfigDict:
    """The run's config, changed to store the arrays that these requests read and no others."""
    config = copy.deepcopy(planned.config)
    config.npc.enabled = False
    for request in requests:
        config.record.embeddings |= request.corrects_classes or request.calibrator.endswith("+hoc")
        config.record.train_predictions |= request.config.calibrate.anchor_split == "train"
    return config


if __name__ == "__main__":
    with exit_on_user_error():
        pickle.load(sys.stdin.buffer)()
