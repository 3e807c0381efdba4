"""One pass over a labelled table, keeping only the columns that a fit can use."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from transts_jax.inputs.checks import Floats
from transts_jax.tables import limits
from transts_jax.tables.cells import as_lists, as_numbers, as_text, is_list
from transts_jax.tables.embeddings import read_embeddings
from transts_jax.tables.families import looks_like_id
from transts_jax.tables.labels import Labels
from transts_jax.tables.layout import Layout
from transts_jax.tables.names import NameIndex, listed, select_columns
from transts_jax.tables.opening import READERS, open_table
from transts_jax.tables.score_columns import Candidates, find_candidates, has_fractions
from transts_jax.tables.table import Batch, Column, Table, naming_file


class Gathered(NamedTuple):
    """Every row of a table, not yet checked.

    Attributes:
        candidates: The columns that may be scores.
        numbers: Their values.
        places: Where each row is in the file.
        labels: A column for each annotator, and then one of verified labels if there is one.
        label_names: One for each annotator's column.
    """

    candidates: Candidates
    numbers: Floats
    places: NDArray[np.int64]
    labels: Labels
    label_names: list[str]
    weights: Floats | None
    ids: pa.ChunkedArray | None
    annotators: Labels | None
    embeddings: Floats | None


def gather(
    table: Table, first: Batch, layout: Layout, kind: str, vectors: Candidates | None
) -> Gathered:
    """Reads the table. Which candidates are scores is left open until all the labels are known."""
    label_file = _label_file(table, layout)
    labelled = [] if label_file else select_columns(table.names, layout.label, "--label")
    roles = {
        role: _one_column(table, name, f"--{role}")
        for role in ("verified", "weights", "id", "annotator")
        if (name := getattr(layout, role)) is not None
    }
    if not (labelled := [x for x in labelled if x not in roles.values()]) and not label_file:
        raise ValueError("The column of --label is also given to another flag.")
    taken = [*labelled, *roles.values(), *(vectors.columns if vectors else ())]
    candidates = find_candidates(table, first, layout, kind, taken)
    limits.check_fits_in_memory(table.num_rows, len(candidates.names) + len(labelled))
    if "id" not in roles:
        ids = [x for x, name in enumerate(table.names) if looks_like_id(name) and x not in taken]
        # An index only counts rows, and fractions may be the scores of a class named `file`.
        named = [
            x
            for x in ids
            if table.names[x].strip().casefold().endswith(("id", "file", "filename", "path"))
        ]
        if named := [x for x in named if not has_fractions(as_numbers(first.columns[x][:100]))]:
            roles["id"] = named[0]
        elif "annotator" in roles:
            raise ValueError("--annotator needs --id, the column that identifies an example.")

    texts: dict[str, list[pa.Array]] = {role: [] for role in roles if role != "weights"}
    numbers, places, weights, votes, embeddings = [], [], [], [], []
    num_rows = 0
    for batch in table.with_progress("Reading"):
        limits.check_fits_in_memory(num_rows := num_rows + len(batch.places), len(candidates.names))
        # A probability near 1 needs the digits of a float64. Logits do not.
        with np.errstate(over="ignore"):
            numbers.append(candidates.read(batch).astype("f8" if kind == "probs" else "f4"))
        places.append(batch.places)
        votes.append([part for x in labelled for part in _label_columns(batch.columns[x])])
        for role, parts in texts.items():
            parts.append(_text(batch.columns[roles[role]]))
        if "weights" in roles:
            weights.append(as_numbers(batch.columns[roles["weights"]]))
        if vectors:
            embeddings.append(read_embeddings(vectors, batch, table))
    if label_file:
        votes = _read_label_file(label_file, num_rows)
    if len(set(map(len, votes))) > 1:
        raise ValueError("The lists of labels differ in length. Give one entry for each annotator.")
    columns = list(zip(*votes, strict=True))
    names = [table.names[column] for column in labelled]
    return Gathered(
        candidates=candidates,
        numbers=np.concatenate(numbers),
        places=np.concatenate(places),
        labels=Labels.from_columns(
            [*columns, *([texts["verified"]] if "verified" in texts else [])]
        ),
        label_names=names if len(names) == len(columns) else [str(x) for x in range(len(columns))],
        weights=np.concatenate(weights) if weights else None,
        ids=pa.chunked_array(texts["id"]) if "id" in texts else None,
        annotators=Labels.from_columns([texts["annotator"]]) if "annotator" in texts else None,
        embeddings=np.concatenate(embeddings) if vectors else None,
    )


def _one_column(table: Table, name: str, flag: str) -> int:
    columns = select_columns(table.names, [name], flag)
    if len(columns) > 1:
        raise ValueError(f"{flag} takes one column, not {listed(table.names[x] for x in columns)}.")
    return columns[0]


def _text(column: Column) -> pa.Array:
    return as_text(column).cast(pa.large_string())


def _label_columns(column: Column) -> list[pa.Array]:
    """A column of lists holds an entry for each annotator."""
    if isinstance(column, list):
        if not any(isinstance(cell, list) for cell in column[:16]):
            return [_text(column)]
        rows = [cell if isinstance(cell, list) else [cell] for cell in column]
        width = max(map(len, rows))
        return [_text([x[at] if at < len(x) else None for x in rows]) for at in range(width)]
    if not is_list(column.type):
        return [_text(column)]
    lengths = pc.min_max(pc.list_value_length(as_lists(column))).as_py()
    if column.null_count or lengths["min"] != lengths["max"]:
        return _label_columns(column.to_pylist())
    return [_text(pc.list_element(column, at)) for at in range(lengths["max"])]


def _label_file(table: Table, layout: Layout) -> Path | None:
    """An array of scores has no room for labels, so --label may name a second file."""
    path = Path(layout.label[0])
    is_column = len(layout.label) > 1 or NameIndex(table.names).matches(layout.label[0])
    return path if not is_column and path.suffix.lower() in READERS else None


def _read_label_file(path: Path, num_rows: int) -> list[list[pa.Array]]:
    with naming_file(path):
        if path.suffix.lower() != ".npy":
            raise ValueError("A separate file of labels must be .npy.")
        table, _ = open_table(path, Layout())
        if table.num_rows != num_rows:
            raise ValueError(f"It has {table.num_rows:,} labels for {num_rows:,} rows of scores.")
        return [_flattened(batch.columns) for batch in table.batches()]


def _flattened(columns: Sequence[Column]) -> list[pa.Array]:
    return [part for column in columns for part in _label_columns(column)]
