"""Reading JSON Lines. Arrow's reader is not used, as it turns dates and long integers to others."""

import collections
import itertools
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from transts_jax.tables.cells import common_type, python_type
from transts_jax.tables.delimited import choose_encoding, read_lines
from transts_jax.tables.layout import Layout
from transts_jax.tables.table import Batch, Table, rows_per_batch


def open_json_lines(path: Path, layout: Layout) -> Table:
    """Reads the file once for its keys, any of which may first appear in the last line."""
    notes: list[str] = []
    encoding = choose_encoding(path, layout, notes)
    types, num_rows, width = collections.defaultdict(set), 0, 0
    for _, record in _records(path, encoding):
        if not num_rows:
            width = sum(len(x) if isinstance(x, list | dict) else 1 for x in record.values())
        num_rows += 1
        for name, cell in record.items():
            types[name].add(python_type(cell))

    def batches() -> Iterator[Batch]:
        records = _records(path, encoding)
        while chunk := list(itertools.islice(records, rows_per_batch(width + len(types)))):
            columns = [[record.get(name) for _, record in chunk] for name in types]
            yield Batch(columns, np.array([place for place, _ in chunk]))

    return Table(
        names=list(types),
        types=[common_type(found) for found in types.values()],
        batches=batches,
        num_rows=num_rows,
        place="line",
        notes=notes,
    )


def _records(path: Path, encoding: str) -> Iterator[tuple[int, dict[str, Any]]]:
    with path.open(encoding=encoding) as file:
        for place, line in enumerate(read_lines(file), start=1):
            if line.isspace():
                continue
            try:
                record = None if line.startswith("[") else json.loads(line)
            except (ValueError, RecursionError) as error:
                raise ValueError(f"Line {place} is cut short, or is not JSON.") from error
            if not isinstance(record, dict):
                raise ValueError(
                    f"Line {place} is not one JSON object. From pandas, save with "
                    "to_json(orient='records', lines=True)."
                )
            yield place, record
