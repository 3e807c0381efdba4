"""Seeing a study's jobs through, whichever of them fail."""

import contextlib
from collections.abc import Callable, Sequence

from transts_jax.core.progress import say
from transts_jax.studies.job import Job
from transts_jax.studies.local import Endings
from transts_jax.studies.outcomes import Outcome, Outcomes


def run_jobs(jobs: Sequence[Job], execute: Callable[[Sequence[Job]], Endings]) -> dict[str, str]:
    """Runs the estimators and then the rest, and returns the reason for each run that failed."""
    ended: dict[str, str | None] = {}

    def record(job: Job, reason: str | None) -> None:
        with Outcomes.editing(job.workdir) as outcomes:
            outcomes.failure = reason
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
