"""Reading Parquet."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from transts_jax.tables.layout import Layout
from transts_jax.tables.table import Batch, Table, refusing_damage, rows_per_batch

_DAMAGED = "It is cut short, damaged, or not a Parquet file."


def open_parquet(path: Path, layout: Layout) -> Table:
    """Reads the footer, which lists the columns and counts the rows."""
    with refusing_damage(_DAMAGED), pq.ParquetFile(path) as file:
        schema, metadata = file.schema_arrow, file.metadata
    width = 1
    if metadata.num_rows:
        # A list column has many values to a row.
        group = metadata.row_group(0)
        values = sum(group.column(index).num_values for index in range(group.num_columns))
        width = values // max(group.num_rows, 1)

    def batches() -> Iterator[Batch]:
        done = 0
        # These settings keep Arrow from loading a whole row group, which may be the whole file.
        settings = {"pre_buffer": False, "buffer_size": 2**16}
        with refusing_damage(_DAMAGED), pq.ParquetFile(path, **settings) as file:
            for batch in file.iter_batches(rows_per_batch(width), use_threads=False):
                if len(batch):
                    yield Batch(batch.columns, done + 1 + np.arange(len(batch)))
                done += len(batch)

    return Table(
        names=schema.names,
        types=schema.types,
        batches=batches,
        num_rows=metadata.num_rows,
        place="row",
    )
