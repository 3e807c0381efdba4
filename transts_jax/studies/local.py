"""Running jobs on this machine, one for each GPU."""

import concurrent.futures
import contextlib
import os
import pickle
import queue
import re
import signal
import subprocess
import sys
from collections.abc import Generator, Sequence
from typing import NamedTuple

from transts_jax.studies.job import Job
from transts_jax.training import huge_pages, machine

# Each job as it ends, with the reason if it failed.
Endings = Generator[tuple[Job, str | None], None, None]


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
    free: queue.SimpleQueue[Slot] = queue.SimpleQueue()
    for slot in slots:
        free.put(slot)
    started: list[subprocess.Popen[bytes]] = []

    def attend(job: Job) -> tuple[Job, str | None]:
        slot = free.get()
        try:
            started.append(process := _start(job, slot))
            process.communicate(pickle.dumps(job))
            return job, _reason(job, process.returncode)
        except OSError as error:
            return job, str(error)
        finally:
            free.put(slot)

    pool = concurrent.futures.ThreadPoolExecutor(len(slots))
    try:
        for ended in concurrent.futures.as_completed([pool.submit(attend, job) for job in jobs]):
            yield ended.result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        for process in started:
            process.terminate()


def _start(job: Job, slot: Slot) -> subprocess.Popen[bytes]:
    job.workdir.mkdir(parents=True, exist_ok=True)
    gpu = {"CUDA_VISIBLE_DEVICES": slot.gpu} if slot.gpu else {}
    with (job.workdir / "study.log").open("ab") as log:
        process = subprocess.Popen(
            [sys.executable, "-m", Job.__module__],
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            env=os.environ | huge_pages.environment() | gpu,
        )
    if slot.cores:
        with contextlib.suppress(ProcessLookupError):
            os.sched_setaffinity(process.pid, slot.cores)
    return process


def _reason(job: Job, status: int) -> str | None:
    if status <= 0:
        return f"It was stopped: {signal.strsignal(-status)}." if status else None
    log = (job.workdir / "study.log").read_text(errors="replace")
    return last_error(log) or f"It ended with status {status}."


def last_error(log: str) -> str | None:
    """The last line that states an error. JAX follows a traceback with remarks of its own."""
    found = re.findall(r"^(?:error: (.*)|([\w.]+(?:Error|Exception)\b.*))", log, re.MULTILINE)
    return "".join(found[-1]) if found else None
