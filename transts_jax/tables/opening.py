"""Opening a table by its extension."""

from collections.abc import Callable
from pathlib import Path

from transts_jax.tables import limits
from transts_jax.tables.arrays import open_npy, open_npz
from transts_jax.tables.delimited import open_delimited
from transts_jax.tables.json_lines import open_json_lines
from transts_jax.tables.layout import Layout
from transts_jax.tables.parquet import open_parquet
from transts_jax.tables.table import Batch, Table
from transts_jax.tables.workbook import open_workbook

READERS: dict[str, Callable[[Path, Layout], Table]] = {
    **dict.fromkeys((".csv", ".tsv", ".txt"), open_delimited),
    **dict.fromkeys((".parquet", ".pq"), open_parquet),
    **dict.fromkeys((".jsonl", ".ndjson"), open_json_lines),
    **dict.fromkeys((".xlsx", ".xlsm"), open_workbook),
    ".npy": open_npy,
    ".npz": open_npz,
}


def open_table(path: Path, layout: Layout) -> tuple[Table, Batch]:
    """Returns the table and its first rows, from which its columns can be told apart."""
    if not path.is_file():
        raise ValueError("It is not a file." if path.exists() else "There is no such file.")
    if (reader := READERS.get(path.suffix.lower())) is None:
        raise ValueError(f"Its format is unknown. Save it as one of {', '.join(READERS)}.")
    if not path.stat().st_size:
        raise ValueError("It is empty.")
    table = reader(path, layout)
    limits.check_limit(len(table.names), limits.MOST_COLUMNS, "columns", "Rows must be examples.")
    if (first := next(table.batches(), None)) is None:
        raise ValueError("It has no rows of data.")
    return table, first
