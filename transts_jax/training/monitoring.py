"""What a run shows while it trains: its curves, and a forecast if it is too long for a CPU."""

import json
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

import jax
from tensorboardX.event_file_writer import EventsWriter
from tensorboardX.proto.event_pb2 import Event
from tensorboardX.summary import scalar

from transts_jax.core.files import write_text
from transts_jax.core.progress import say

Record = Mapping[str, float]


class TrainingLog:
    """Writes `curves.jsonl` and `tensorboard/`. Epochs that a crash undid appear in neither."""

    def __init__(self, workdir: Path) -> None:
        self._workdir = workdir
        self._events: EventsWriter | None = None
        self._num_written = 0

    def write(self, records: Sequence[Record]) -> None:
        """Brings the files up to date, given the records of all epochs so far."""
        lines = "".join(json.dumps(record) + "\n" for record in records)
        write_text(self._workdir / "curves.jsonl", lines)
        if self._events is None:
            folder = self._workdir / "tensorboard"
            folder.mkdir(exist_ok=True)
            for outdated in folder.glob("events.out.tfevents.*"):
                outdated.unlink()
            self._events = EventsWriter(str(folder.resolve() / "events"))
        for record in records[self._num_written :]:
            for name in record.keys() - {"epoch", "time"}:
                summary = scalar(name, record[name])
                self._events.write_event(
                    Event(step=record["epoch"], wall_time=record["time"], summary=summary)
                )
        self._events.flush()
        self._num_written = len(records)

    def close(self) -> None:
        """Closes the event file."""
        if self._events is not None:
            self._events.close()


_SECONDS_TO_MEASURE = 5
_HOURS_WORTH_A_WARNING = 1


class Forecast:
    """Times the first steps after compilation, and says once if the run is too long for a CPU."""

    def __init__(self, steps_left: int) -> None:
        self._steps_left = steps_left
        self._start: float | None = None
        self._steps_timed = 0
        self._settled = jax.default_backend() != "cpu"

    def count_step(self) -> None:
        """Notes that a step has finished."""
        now = time.monotonic()
        if self._start is None:
            self._start = now
            return
        self._steps_timed += 1
        if self._settled or now - self._start < _SECONDS_TO_MEASURE:
            return
        self._settled = True
        seconds_per_step = (now - self._start) / self._steps_timed
        hours = seconds_per_step * self._steps_left / 3600
        if hours > _HOURS_WORTH_A_WARNING:
            span = f"{hours:.1f} hours" if hours < 48 else f"{hours / 24:,.0f} days"
            say(
                f"There is no accelerator. At {seconds_per_step:.2g} s a step, training this "
                f"network will take about {span}. For a run of minutes, add :quick to the "
                "config's path: --config=configs/NAME.py:quick"
            )
