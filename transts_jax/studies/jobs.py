"""The work that is left for each run, and doing it in a process for each job."""

import collections
import contextlib
import copy
import dataclasses
import os
import pickle
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from typing import NamedTuple

from ml_collections import ConfigDict

from transts_jax.core.names import import_file
from transts_jax.core.problems import exit_on_user_error
from transts_jax.core.progress import say
from transts_jax.core.runtime import use_persistent_cache
from transts_jax.experiments import default_config, run
from transts_jax.experiments.workdir import Workdir
from transts_jax.report import UNCALIBRATED
from transts_jax.studies.outcomes import Outcome, Outcomes
from transts_jax.studies.plan import Cell, Run
from transts_jax.studies.scoring import Request, score
from transts_jax.studies.study import load_study
from transts_jax.training import huge_pages, machine


@dataclasses.dataclass(frozen=True, eq=False)
class Job:
    """Trains one run if it has to, and scores what is asked of it.

    Attributes:
        study_file: Is loaded before the work starts, since it may register methods.
        estimator: The name of a job that has to succeed before this one starts.
        finished: Requests that need no scoring, unless the run is trained anew to other scores.
        imports: The files of `--import`, which are loaded before the study's.
    """

    study_file: str
    workdir: Path
    config: ConfigDict
    requests: Sequence[Request]
    estimator: str | None = None
    finished: Sequence[Request] = ()
    imports: Sequence[Path] = ()

    @property
    def name(self) -> str:
        return self.workdir.name

    @property
    def trains(self) -> bool:
        return not Workdir(self.workdir).scores_file.exists()

    @property
    def failure(self) -> str | None:
        """The error that its last attempt raised. One that was killed could record none."""
        return Outcomes.load(self.workdir).failure

    def record_failure(self, reason: str | None) -> Outcomes:
        with Outcomes.editing(self.workdir) as outcomes:
            outcomes.failure = reason
        return outcomes

    def __call__(self) -> None:
        self.record_failure(None)
        try:
            self._train_and_score()
        except Exception as error:
            self.record_failure(f"{type(error).__name__}: {error}".partition("\n")[0])
            raise

    def _train_and_score(self) -> None:
        use_persistent_cache()
        for file in self.imports:
            import_file(file)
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
    cells: Sequence[Cell],
    study_file: str,
    folder: Path,
    *,
    rescore: bool = False,
    imports: Sequence[Path] = (),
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
        estimator = waits_for.get(name)
        return Job(study_file, folder / name, config, left[name], estimator, finished, imports)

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


# Each job as it ends, with the reason if it failed.
Endings = Generator[tuple[Job, str | None], None, None]


def run_jobs(jobs: Sequence[Job], execute: Callable[[Sequence[Job]], Endings]) -> dict[str, str]:
    """Runs the estimators and then the rest, and returns the reason for each run that failed."""
    ended: dict[str, str | None] = {}

    def record(job: Job, reason: str | None) -> None:
        outcomes = job.record_failure(reason)
        if not reason and (failed := [x for x in job.requests if not outcomes.has(x.key)]):
            notes = outcomes.by_key.get(failed[0].key, Outcome({}, ["It was not scored."])).notes
            reason = f"{failed[0].calibrator}: {notes[-1]}"
        ended[job.name] = reason
        say(f"[{len(ended)}/{len(jobs)}] {job.name}: {f'FAILED. {reason}' if reason else 'done'}")

    def run(batch: Sequence[Job]) -> None:
        with contextlib.closing(execute(batch)) as endings:
            for job, reason in endings:
                record(job, reason)

    # No job then holds a GPU while it waits for another.
    estimators = {job.estimator for job in jobs}
    run([job for job in jobs if job.name in estimators])
    untrained = {job.name for job in jobs if job.name in estimators and job.trains}
    for job in jobs:
        if job.estimator in untrained:
            record(job, f"Its estimator, {job.estimator}, failed.")
    run([job for job in jobs if job.name not in ended])
    return {name: reason for name, reason in ended.items() if reason}


class Slot(NamedTuple):
    """Room for one job: a GPU, a share of the cores, or the whole machine."""

    gpu: str | None = None
    cores: Sequence[int] = ()


def find_slots(count: int | None = None) -> list[Slot]:
    """Returns `count` slots: by default one for each GPU, or else a single one."""
    if count is not None and count < 1:
        raise ValueError(f"--jobs must be at least 1, not {count}.")
    if gpus := machine.visible_gpus():
        if (count or 0) > len(gpus):
            raise ValueError(f"--jobs is {count}, but each job takes one of {len(gpus)} GPUs.")
        return [Slot(gpu) for gpu in gpus[:count]]
    count = count or 1
    # XLA starts a thread for each core that it may use, so jobs that share cores slow each other.
    cores = sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else []
    if not 1 < count <= len(cores):
        return [Slot()] * count
    return [Slot(cores=cores[first::count]) for first in range(count)]


def run_locally(jobs: Sequence[Job], slots: Sequence[Slot]) -> Endings:
    """Runs each job in a process of its own, which writes to the run's `study.log`."""
    free = list(slots)
    started: list[subprocess.Popen[bytes]] = []

    def attend(job: Job) -> tuple[Job, str | None]:
        # There are as many threads as slots, so one is always free.
        slot = free.pop(0)
        try:
            started.append(process := _start(job, slot))
            process.communicate(pickle.dumps(job))
        except OSError as error:
            return job, str(error)
        finally:
            free.append(slot)
        if (status := process.returncode) < 0:
            return job, f"It was stopped: {signal.strsignal(-status)}."
        return job, (job.failure or f"It ended with status {status}.") if status else None

    # A ProcessPoolExecutor would not do: one killed process fails all of its jobs.
    pool = ThreadPoolExecutor(len(slots))
    try:
        for ended in as_completed([pool.submit(attend, job) for job in jobs]):
            yield ended.result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        for process in started:
            process.terminate()


def _start(job: Job, slot: Slot) -> subprocess.Popen[bytes]:
    if slot.cores:
        # This pins the calling thread alone, and the process inherits its cores.
        os.sched_setaffinity(0, slot.cores)
    gpu = {"CUDA_VISIBLE_DEVICES": slot.gpu} if slot.gpu else {}
    command, env = [sys.executable, "-m", __name__], os.environ | huge_pages.environment() | gpu
    job.workdir.mkdir(parents=True, exist_ok=True)
    with (job.workdir / "study.log").open("ab") as log:
        return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=log, stderr=log, env=env)


if __name__ == "__main__":
    with exit_on_user_error():
        pickle.load(sys.stdin.buffer)()
