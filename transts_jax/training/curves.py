"""Training curves, as JSON Lines and for TensorBoard."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

from tensorboardX.event_file_writer import EventsWriter
from tensorboardX.proto.event_pb2 import Event
from tensorboardX.summary import scalar

from transts_jax.core.files import write_text

Record = Mapping[str, float]


class Curves:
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
