"""A file of any format, seen as named columns that arrive in batches of rows."""

import contextlib
import dataclasses
from collections.abc import Callable, Generator, Iterator
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from transts_jax.core.progress import progress_bar

# Cells of JSON and of workbooks stay Python values, since one column may mix their types.
Column: TypeAlias = pa.Array | list[Any]

CELLS_PER_BATCH = 2**18
_CELLS_WORTH_A_BAR = 5_000_000


class Batch(NamedTuple):
    """Some rows, and the number by which a person finds each in the file."""

    columns: list[Column]
    places: NDArray[np.int64]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Table:
    """An opened file.

    Attributes:
        names: The columns' names as they were written. They may be empty or repeated.
        types: The type that holds all of a column's cells.
        batches: Reads the file from its start. No batch is empty.
        num_rows: Exact, or for delimited text an estimate from the first lines.
        place: What `Batch.places` counts: "line" or "row".
        class_names: Those that the file itself lists.
        label_base: Set if the format says that labels are positions.
        notes: What was assumed or skipped. Reading may add to it.
    """

    names: list[str]
    types: list[pa.DataType]
    batches: Callable[[], Iterator[Batch]]
    num_rows: int
    place: str
    class_names: tuple[str, ...] = ()
    label_base: int | None = None
    notes: list[str] = dataclasses.field(default_factory=list)

    def with_progress(self, title: str) -> Generator[Batch, None, None]:
        """Yields the batches, under a progress bar if the table is large."""
        if self.num_rows * max(len(self.names), 10) < _CELLS_WORTH_A_BAR:
            yield from self.batches()
            return
        rows = percent = 0
        with progress_bar(title, total=100) as advance:
            for batch in self.batches():
                yield batch
                rows += len(batch.places)
                while percent < min(100 * rows // self.num_rows, 99):
                    percent += 1
                    advance(f"{rows:,} rows")
            for _ in range(percent, 100):
                advance(f"{rows:,} rows")


def rows_per_batch(num_columns: int) -> int:
    """Returns the height at which a batch is worth its overhead for each column."""
    return max(CELLS_PER_BATCH // max(num_columns, 1), 64)


@contextlib.contextmanager
def refusing_damage(message: str) -> Iterator[None]:
    """Guards a library's parser, which may fail in any way at all on a damaged file."""
    try:
        yield
    except (MemoryError, PermissionError):
        raise
    except Exception as error:
        raise ValueError(message) from error


@contextlib.contextmanager
def naming_file(path: Path) -> Iterator[None]:
    """Makes any complaint about a table one line that starts with the file's name."""
    try:
        yield
    except (ValueError, pa.ArrowException) as error:
        raise ValueError(f"{path}: {' '.join(str(error).splitlines())}") from error
    except MemoryError as error:
        raise ValueError(f"{path}: It does not fit in memory. Use a sample of it.") from error
