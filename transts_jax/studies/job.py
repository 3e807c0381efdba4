"""The work that is left for one run. Each job has a process of its own."""

import collections
import copy
import dataclasses
import pickle
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from ml_collections import ConfigDict

from transts_jax.core.problems import exit_on_user_error
from transts_jax.core.runtime import use_persistent_cache
from transts_jax.experiments import default_config, run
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
        finished: Requests that need no scoring, unless the run is trained anew to other scores.
    """

    study_file: str
    workdir: Path
    config: ConfigDict
    requests: Sequence[Request]
    estimator: str | None = None
    finished: Sequence[Request] = ()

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
        with Outcomes.editing(self.workdir) as outcomes:
            if from_scratch:
                outcomes.seconds = time.monotonic() - start
        dropped = [request for request in self.finished if not outcomes.has(request.key)]
        for key, outcome in score([*self.requests, *dropped], scores, self.workdir):
            with Outcomes.editing(self.workdir) as outcomes:
                outcomes.by_key[key] = outcome


def jobs_for(
    cells: Sequence[Cell], study_file: str, folder: Path, *, rescore: bool = False
) -> list[Job]:
    """Returns a job for each run that the cells still need, and for the estimators of those.

    With `rescore`, it is a job for each of their runs that has been trained.
    """
    runs: dict[str, Run] = {}
    asked: dict[str, dict[str, Request]] = collections.defaultdict(dict)
    for planned, request in (repeat for cell in cells for repeat in cell.repeats):
        runs.setdefault(planned.name, planned)
        asked[planned.name][request.key] = request

    def trained(name: str) -> bool:
        return Workdir(folder / name).scores_file.exists()

    left = {}
    for name, requests in asked.items():
        outcomes = Outcomes.load(folder / name)
        missing = [x for key, x in requests.items() if rescore or not outcomes.has(key)]
        if missing and (trained(name) or not rescore):
            left[name] = missing

    waits_for, on_train = {}, set()
    for name in list(left):
        reads_train = any(x.config.calibrate.anchor_split == "train" for x in asked[name].values())
        if reads_train:
            on_train.add(name)
        estimator = runs[name].estimator
        if estimator and (reads_train or not (trained(name) or trained(estimator.name))):
            waits_for[name] = estimator.name
            runs.setdefault(estimator.name, estimator)
            left.setdefault(estimator.name, [Request(estimator.config, UNCALIBRATED)])
            on_train |= {estimator.name} if reads_train else set()

    def job(name: str) -> Job:
        finished = [] if trained(name) else [x for x in asked[name].values() if x not in left[name]]
        config = _recording(runs[name], [*left[name], *finished], on_train=name in on_train)
        return Job(study_file, folder / name, config, left[name], waits_for.get(name), finished)

    return list(map(job, left))


def _recording(planned: Run, requests: Sequence[Request], *, on_train: bool) -> ConfigDict:
    """The run's config, changed to store the arrays that these requests read and no others."""
    config = copy.deepcopy(planned.config)
    config.npc.enabled = any(request.corrects_classes for request in requests)
    config.calibrate = default_config().calibrate
    config.calibrate.anchor_split = "train" if on_train else "val"
    if any(request.calibrator.endswith("+hoc") for request in requests):
        config.calibrate.transition = "hoc"
    return config


if __name__ == "__main__":
    with exit_on_user_error():
        pickle.load(sys.stdin.buffer)()
