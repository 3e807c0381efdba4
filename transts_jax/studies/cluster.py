"""Running jobs on a Slurm cluster, through submitit."""

import dataclasses
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import submitit

from transts_jax.studies.jobs import Endings, Job

# Slurm refuses a longer array, unless it was set up otherwise.
_LONGEST_ARRAY = 1000
_MOST_TIMEOUTS = 20
_DEFAULTS = {"name": "transts", "timeout_min": 24 * 60}
_SLURM_DEFAULTS = {"gpus_per_node": 1, "cpus_per_task": 4, "mem_gb": 32}


@dataclasses.dataclass
class _Requeued(submitit.helpers.Checkpointable):
    """Goes back in the queue when it is pre-empted or out of time, and then resumes."""

    job: Job

    def __call__(self) -> None:
        self.job()


def create_executor(cluster: str, folder: Path, options: Mapping[str, Any]) -> submitit.Executor:
    """Returns submitit's executor for "slurm", or for "local", which starts all jobs at once."""
    try:
        executor = submitit.AutoExecutor(folder, cluster, slurm_max_num_timeout=_MOST_TIMEOUTS)
        defaults = _DEFAULTS | (_SLURM_DEFAULTS if cluster == "slurm" else {})
        executor.update_parameters(**{**defaults, **options})
    except (RuntimeError, NameError, AssertionError) as error:
        raise ValueError(f"submitit: {error}") from error
    return executor


def run_on_cluster(jobs: Sequence[Job], executor: submitit.Executor) -> Endings:
    """Submits the jobs as arrays, and waits for them. An interruption cancels those left."""
    waiting: list[tuple[Job, submitit.Job[None]]] = []
    try:
        for start in range(0, len(jobs), _LONGEST_ARRAY):
            batch = jobs[start : start + _LONGEST_ARRAY]
            waiting += zip(batch, _submit(batch, executor), strict=True)
        while waiting:
            time.sleep(1)
            for job, submitted in [pair for pair in waiting if pair[1].done()]:
                waiting.remove((job, submitted))
                yield job, _reason(job, submitted)
    finally:
        for _, submitted in waiting:
            submitted.cancel(check=False)


def _submit(jobs: Sequence[Job], executor: submitit.Executor) -> list[submitit.Job[None]]:
    try:
        return executor.submit_array([_Requeued(job) for job in jobs])
    except submitit.core.utils.FailedJobError as error:
        raise OSError(f"Slurm refused the jobs: {error}") from error


def _reason(job: Job, submitted: submitit.Job[None]) -> str | None:
    error = submitted.exception()
    if error is None:
        return None
    raised = isinstance(error, submitit.core.utils.FailedJobError)
    reason = (job.failure or "It failed.") if raised else "It was stopped before it finished."
    return f"{reason} See {submitted.paths.stderr}"
