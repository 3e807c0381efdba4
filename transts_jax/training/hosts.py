"""Several hosts that train together. Only the first touches the run directory."""

import os
import pickle
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import numpy as np
from jax.experimental import multihost_utils

from transts_jax.core import progress
from transts_jax.training import machine

Value = TypeVar("Value")


def connect(
    coordinator: str | None = None, num_processes: int | None = None, process_id: int | None = None
) -> None:
    """Joins the other hosts, if there are any. Call it before anything else uses JAX.

    Args:
        coordinator: "HOST:PORT" of process 0. Slurm and TPU pods need none of the arguments.
        num_processes: How many processes take part.
        process_id: Which of them this is, from 0.
    """
    given = [value is not None for value in (coordinator, num_processes, process_id)]
    if any(given) and not all(given):
        raise ValueError("Give --coordinator, --num_processes and --process_id together.")
    if coordinator is not None:
        host, _, port = coordinator.rpartition(":")
        if not host or not port.isdigit():
            raise ValueError(f"--coordinator must be HOST:PORT, not {coordinator!r}.")
        # JAX would listen on every interface, which a run on one machine has no need of.
        on_loopback = host in ("127.0.0.1", "localhost", "[::1]")
        jax.distributed.initialize(
            coordinator,
            num_processes,
            process_id,
            cluster_detection_method="deactivate",
            coordinator_bind_address=coordinator if on_loopback else None,
        )
    elif int(os.environ.get("SLURM_STEP_NUM_TASKS", 1)) > 1:
        jax.distributed.initialize(cluster_detection_method="slurm")
    elif _may_be_in_tpu_pod():
        jax.distributed.initialize()
    if jax.distributed.is_initialized() and not is_first():
        progress.mute()


def _may_be_in_tpu_pod() -> bool:
    # Notebook services set TPU_SKIP_MDS_QUERY, and name their hosts only if there are several.
    alone = "TPU_SKIP_MDS_QUERY" in os.environ and "," not in os.getenv("TPU_WORKER_HOSTNAMES", "")
    return machine.has_tpu() and not alone


def is_first() -> bool:
    """Whether this process writes the run's files."""
    return jax.process_index() == 0


def on_first(function: Callable[..., Value], *arguments: Any) -> Value:
    """Calls the function on the first host, and gives every host its result or its error.

    All hosts must call this together. They then act alike, and need no shared file system.
    """
    if jax.process_count() == 1:
        return function(*arguments)
    outcome: Any = None
    if is_first():
        try:
            outcome = function(*arguments)
        except Exception as error:
            outcome = error
    message = np.frombuffer(pickle.dumps(outcome), np.uint8)
    # As two words, because a state can exceed the 2 GB that one int32 counts.
    size = multihost_utils.broadcast_one_to_all(np.array(divmod(len(message), 2**30), np.int32))
    message = np.resize(message, int(size[0]) * 2**30 + int(size[1]))
    received = np.asarray(multihost_utils.broadcast_one_to_all(message), np.uint8)
    if not is_first():
        outcome = pickle.loads(received.tobytes())
    if isinstance(outcome, Exception):
        raise outcome
    return outcome
