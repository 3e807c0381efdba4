"""Orbax checkpoints of everything that a run needs in order to go on."""

import dataclasses
import time
from pathlib import Path
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp
from numpy.typing import NDArray

from transts_jax.training import hosts

FORMAT_VERSION = 1
# An epoch's end is saved unless saving would then take more than this share of the time.
_MOST_TIME_SAVING = 0.05


@dataclasses.dataclass
class Snapshot:
    """A run between two steps.

    Attributes:
        state: The training method's state, on the host.
        best_state: The state after `best_epoch`.
        order_key: With the epoch, it gives the order of the data.
        step_key: With the step, it gives augmentation and dropout.
        step: How many steps have been taken.
        best_epoch: The first epoch, from 0, with the trainer's best score.
        log_sums: The sums of the step's logs over the current epoch.
        curves: A record of each finished epoch.
    """

    state: Any
    best_state: Any
    order_key: NDArray[np.uint32]
    step_key: NDArray[np.uint32]
    step: int = 0
    best_epoch: int = 0
    log_sums: dict[str, float] = dataclasses.field(default_factory=dict)
    curves: list[dict[str, float]] = dataclasses.field(default_factory=list)


_ARRAY_FIELDS = ("state", "best_state", "order_key", "step_key")


def _arrays(snapshot: Snapshot) -> dict[str, Any]:
    return {name: getattr(snapshot, name) for name in _ARRAY_FIELDS}


def _by_name(tree: Any) -> dict[str, Any]:
    """Names each array by its path, so that the file depends on no Python class."""
    return {
        jax.tree_util.keystr(path, simple=True, separator=":"): leaf
        for path, leaf in jax.tree.leaves_with_path(tree)
    }


class Checkpoints:
    """The latest checkpoint in a folder, and when to write the next. All hosts call it together.

    Args:
        folder: Where the first host keeps it.
        minutes: The most work that a crash may lose.
    """

    def __init__(self, folder: Path, minutes: float) -> None:
        self.folder = folder
        self._longest_wait = 60 * minutes
        self._saved_at, self._seconds_to_save = time.monotonic(), 0.0

    def is_due(self, *, epoch_ended: bool) -> bool:
        """Whether it is time to save."""
        wait = self._longest_wait
        if epoch_ended:
            wait = min(wait, self._seconds_to_save / _MOST_TIME_SAVING)
        return hosts.on_first(lambda: time.monotonic() - self._saved_at >= wait)

    def save(self, snapshot: Snapshot) -> None:
        """Writes a checkpoint, and removes the last one only once this is complete."""
        start = time.monotonic()
        hosts.on_first(self._write, snapshot)
        self._saved_at = time.monotonic()
        self._seconds_to_save = self._saved_at - start

    def restore(self, fresh: Snapshot) -> Snapshot:
        """Returns the latest checkpoint, or `fresh` if there is none."""
        return hosts.on_first(self._read, fresh) or fresh

    def _manager(self) -> ocp.CheckpointManager:
        self.folder.mkdir(parents=True, exist_ok=True)
        options = ocp.CheckpointManagerOptions(
            max_to_keep=1,
            create=False,
            enable_async_checkpointing=False,
            cleanup_tmp_directories=True,
            multiprocessing_options=ocp.options.MultiprocessingOptions(active_processes={0}),
        )
        return ocp.CheckpointManager(self.folder.resolve(), options=options)

    def _write(self, snapshot: Snapshot) -> None:
        record = {name: x for name, x in vars(snapshot).items() if name not in _ARRAY_FIELDS}
        items = ocp.args.Composite(
            arrays=ocp.args.StandardSave(_by_name(_arrays(snapshot))),
            record=ocp.args.JsonSave({"format_version": FORMAT_VERSION, **record}),
        )
        with self._manager() as manager:
            manager.save(snapshot.step, args=items)

    def _read(self, fresh: Snapshot) -> Snapshot | None:
        wanted = _by_name(_arrays(fresh))
        with self._manager() as manager:
            step = manager.latest_step()
            if step is None:
                return None
            try:
                items = ocp.args.Composite(record=ocp.args.JsonRestore())
                record = dict(manager.restore(step, args=items)["record"])
                if record.pop("format_version") > FORMAT_VERSION:
                    raise ValueError("it is from a later release; upgrade transts-jax")
                items = ocp.args.Composite(arrays=ocp.args.StandardRestore(wanted))
                arrays = manager.restore(step, args=items)["arrays"]
            # Orbax and TensorStore report damage with many types, plain Exception among them.
            except Exception as error:
                reason = str(error).partition("\n")[0][:200]
                raise ValueError(
                    f"The checkpoint {self.folder / str(step)} cannot be restored ({reason}). "
                    "Remove it to train from the start, or choose another --workdir."
                ) from error
        layout = jax.tree.structure(_arrays(fresh))
        return Snapshot(**jax.tree.unflatten(layout, [arrays[name] for name in wanted]), **record)
