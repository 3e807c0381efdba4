"""Reading a classifier's outputs on its training rows, which NPC needs without their labels."""

import dataclasses
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from transts_jax.inputs.checks import Floats
from transts_jax.inputs.conversion import Kind
from transts_jax.tables import limits, probabilities
from transts_jax.tables.calibrator_columns import is_flipped
from transts_jax.tables.embeddings import find_embeddings, read_embeddings
from transts_jax.tables.labelled import RowNames, with_given_classes
from transts_jax.tables.layout import Layout
from transts_jax.tables.matching import Matcher
from transts_jax.tables.names import NameIndex, listed
from transts_jax.tables.opening import open_table
from transts_jax.tables.score_columns import find_candidates
from transts_jax.tables.table import naming_file


class TrainingRows(NamedTuple):
    """Checked scores and embeddings. The other fields are those of `LabelledScores`."""

    scores: Floats
    embeddings: Floats | None
    class_names: tuple[str, ...] | None
    notes: list[str]
    record: dict[str, Any]


def read_training_rows(path: Path, kind: Kind, layout: Layout, *, embedded: bool) -> TrainingRows:
    """Reads the scores, and if `embedded` any embeddings. Labels are passed over."""
    with naming_file(path):
        table, first = open_table(path, dataclasses.replace(layout, label=(), split="train_"))
        vectors, index = find_embeddings(table, first, layout), NameIndex(table.names)
        taken = [column for name in layout.label for column in index.matches(name)]
        candidates = find_candidates(
            table, first, layout, kind, taken + (vectors.columns if vectors else [])
        )
        family = Matcher(candidates, candidates.read(first), kind).by_labels(
            dict.fromkeys(layout.classes, 1)
        )
        members, classes, _ = with_given_classes(family, candidates, table, layout)
        if len(members) == 1:
            classes = list(layout.classes or table.class_names or ("0", "1"))
            if is_flipped(candidates.names[members[0]], classes, layout):
                classes.reverse()
        vectors = vectors if embedded else None
        width = len(members) + (len(vectors.names) if vectors else 0)
        limits.check_fits_in_memory(table.num_rows, width)

        numbers, places, embeddings = [], [], []
        for batch in table.with_progress("Reading"):
            numbers.append(candidates.read(batch, members))
            candidates.refuse_gaps(numbers[-1], members, batch.places, table)
            places.append(batch.places)
            if vectors:
                embeddings.append(read_embeddings(vectors, batch, table))
        scores, where = np.concatenate(numbers), RowNames(table.place, np.concatenate(places))
        percent = probabilities.check_declared_kind(
            scores, kind, layout.percent, False, where.__getitem__
        )
        scores = probabilities.checked(scores, kind, percent, where.__getitem__)

    columns = [table.names[column] for column in vectors.columns] if vectors else []
    if columns and not layout.embeddings:
        table.notes.append(f"The embeddings are {listed(columns)}.")
    numbered = classes == [str(number) for number in range(len(classes))]
    return TrainingRows(
        scores,
        np.concatenate(embeddings) if vectors else None,
        None if numbered else tuple(classes),
        table.notes,
        {
            "score_columns": [] if candidates.in_list else [candidates.names[x] for x in members],
            "embedding_columns": columns,
            "by_flags": bool(layout.scores or layout.classes),
            "percent": percent,
        },
    )
