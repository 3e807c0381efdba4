"""The columns that hold embeddings, which NPC reads beside the scores."""

import numpy as np

from transts_jax.api import Calibrator
from transts_jax.inputs.checks import Floats
from transts_jax.tables.calibrator_columns import recorded
from transts_jax.tables.layout import Layout
from transts_jax.tables.names import NameIndex, listed, select_columns, words
from transts_jax.tables.score_columns import Candidates, list_names
from transts_jax.tables.table import Batch, Table

_EMBEDDING_WORDS = {"emb", "embed", "embedding", "embeddings"}


def find_embeddings(table: Table, first: Batch, layout: Layout) -> Candidates | None:
    """Returns what --embeddings names, or else the columns named like `embedding` or `emb_0`."""
    columns = [x for x, name in enumerate(table.names) if words(name) & _EMBEDDING_WORDS]
    if layout.embeddings:
        columns = select_columns(table.names, layout.embeddings, "--embeddings")
    return _of_columns(table, first, columns) if columns else None


def embeddings_for(
    calibrator: Calibrator | None, table: Table, first: Batch, layout: Layout
) -> Candidates | None:
    """Returns the embeddings in the order of the fit, or None if the calibrator takes none."""
    if calibrator is None or calibrator.embedding_size is None:
        if layout.embeddings:
            raise ValueError("--embeddings is only for an NPC that was fitted with them.")
        return None
    fitted_on, index = recorded(calibrator, "embedding_columns") or [], NameIndex(table.names)
    same = [place for name in fitted_on if (place := index.find(name)) is not None]
    found = find_embeddings(table, first, layout)
    named_others = layout.embeddings and found and set(found.columns) != set(same)
    if len(same) == len(fitted_on) > 0 and not named_others:
        found = _of_columns(table, first, same)
    if found is None:
        raise ValueError("This NPC needs embeddings. Name their columns with --embeddings.")
    if len(found.names) != calibrator.embedding_size:
        raise ValueError(
            f"Its embeddings ({listed(table.names[x] for x in found.columns)}) have "
            f"{len(found.names)} numbers, but NPC was fitted on {calibrator.embedding_size}."
        )
    return found


def _of_columns(table: Table, first: Batch, columns: list[int]) -> Candidates:
    names = [table.names[column] for column in columns]
    entries = list_names(first.columns[columns[0]])
    if entries and len(columns) > 1:
        raise ValueError(
            f"The embeddings could be any of {listed(names)}. Choose with --embeddings."
        )
    return Candidates(columns, entries or names, bool(entries), True)


def read_embeddings(found: Candidates, batch: Batch, table: Table) -> Floats:
    """Returns a batch's embeddings, or raises on a cell that holds no finite number."""
    with np.errstate(over="ignore"):
        vectors = found.read(batch).astype(np.float32)
    vectors[np.isinf(vectors)] = np.nan
    found.refuse_gaps(vectors, range(len(found.names)), batch.places, table)
    return vectors
