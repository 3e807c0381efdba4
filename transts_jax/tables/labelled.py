"""Reading scores with their labels, to fit on or to judge by."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from transts_jax.api import Calibrator
from transts_jax.inputs.checks import Floats, Ints, first_bad_row
from transts_jax.inputs.conversion import Kind
from transts_jax.inputs.votes import MISSING
from transts_jax.tables import limits, probabilities
from transts_jax.tables.calibrator_columns import Matched, match_calibrator, recorded
from transts_jax.tables.crowds import Examples
from transts_jax.tables.embeddings import embeddings_for
from transts_jax.tables.families import Family, looks_like_id, splits
from transts_jax.tables.gathering import Gathered, gather
from transts_jax.tables.labels import Labels, binary_classes, check_direction, class_indices
from transts_jax.tables.layout import Layout
from transts_jax.tables.matching import Matcher
from transts_jax.tables.names import NameIndex, listed
from transts_jax.tables.opening import open_table
from transts_jax.tables.score_columns import Candidates
from transts_jax.tables.table import Table, naming_file


@dataclasses.dataclass(frozen=True)
class RowNames:
    """What tells a person where a row is: its id, or else such as "line 12". Index it by row."""

    place: str
    places: NDArray[np.int64]
    ids: pa.ChunkedArray | None = None

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, row: int) -> str:
        where = f"{self.place} {self.places[row]}"
        return where if self.ids is None else (self.ids[int(row)].as_py() or "").strip() or where


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class LabelledScores:
    """The rows of a table that have a label.

    Attributes:
        scores: Shape (N, K), or (N, 1) for the score of class 1 of two.
        kind: "logits" or "probs".
        class_names: None if the classes are numbered from 0.
        labels: Class indices of shape (N,) or (N, annotators), with -1 where there is none. A row
            without any is kept only if it has a verified label.
        verified_labels: The true class, or -1. None if there is no such column.
        weights: One for each row, or None.
        embeddings: Read only for a corrector that takes them.
        row_names: Where each row is in the file.
        num_unlabelled: How many rows were left out.
        notes: Sentences on what was assumed or left out.
        record: What `apply` can use to find the same columns in another table.
    """

    scores: Floats
    kind: Kind
    class_names: tuple[str, ...] | None
    labels: Ints
    verified_labels: Ints | None
    weights: Floats | None
    embeddings: Floats | None
    row_names: RowNames
    num_unlabelled: int
    notes: list[str]
    record: dict[str, Any]

    @property
    def num_classes(self) -> int:
        return max(self.scores.shape[1], 2)


def read_labelled_table(
    path: Path, kind: Kind, layout: Layout, calibrator: Calibrator | None = None
) -> LabelledScores:
    """Reads and checks a table. With a calibrator, the classes are its own and in its order.

    Raises:
        ValueError: With one line that names the file, the row, and the flag that would settle it.
    """
    with naming_file(path):
        table, first = open_table(path, layout)
        found = gather(table, first, layout, kind, embeddings_for(calibrator, table, first, layout))
        sample = found.numbers[:: max(len(found.numbers) // 2000, 1)]
        if calibrator is None:
            matched = _match_labels(table, found, sample, kind, layout)
        else:
            matched = match_calibrator(calibrator, table, found.candidates, sample, kind, layout)
        was_percent = bool(calibrator and recorded(calibrator, "percent"))
        return _checked(table, found, matched, kind, layout, was_percent)


def _match_labels(
    table: Table, found: Gathered, sample: Floats, kind: Kind, layout: Layout
) -> Matched:
    candidates = found.candidates
    counts = found.labels.counts()
    if not (everything := found.labels.counts(blanks=True)):
        raise ValueError(f"No row has a label in {listed(found.label_names)}.")
    # `NA` counts as a label if there is a column for it.
    columns = NameIndex([stem for name in candidates.names for _, stem in splits(name)])
    counts |= {text: count for text, count in everything.items() if columns.matches(text)}
    family = Matcher(candidates, sample, kind).by_labels(counts | dict.fromkeys(layout.classes, 1))
    matched = with_given_classes(family, candidates, table, layout)
    if len(matched.members) > 1:
        return matched
    where, column = RowNames(table.place, found.places), candidates.names[matched.members[0]]
    layout = dataclasses.replace(layout, classes=layout.classes or table.class_names)
    return Matched(matched.members, binary_classes(found.labels, column, layout, where.__getitem__))


def with_given_classes(
    family: Family, candidates: Candidates, table: Table, layout: Layout
) -> Matched:
    """Names and orders the score columns by --classes, or else by the names that the file lists."""
    members, count = family.members, max(len(family.members), 2)
    limits.check_num_classes(count)
    given = list(layout.classes or table.class_names)
    if given and (len(given) != count or len(set(given)) < count):
        raise ValueError(f"The {count} classes need as many different names, not {listed(given)}.")
    if len(members) == 1:
        return Matched(members, given)
    if layout.positive is not None:
        raise ValueError(f"--positive is for a single column of scores, but there are {count}.")
    stems = NameIndex(family.stems)
    order = [place for name in given if (place := stems.find(name)) is not None]
    if len(set(order)) == count and not candidates.in_list:
        members = [members[place] for place in order]
    return Matched(members, given or family.stems)


def _checked(
    table: Table, found: Gathered, matched: Matched, kind: Kind, layout: Layout, was_percent: bool
) -> LabelledScores:
    notes, candidates, members = table.notes, found.candidates, matched.members
    columns = [candidates.names[member] for member in members]
    unused = sorted(set(range(len(candidates.names))) - set(members))
    if others := [candidates.names[x] for x in unused if not looks_like_id(candidates.names[x])]:
        notes.append(f"The scores are {listed(columns)}, and not {listed(others)}. See --scores.")
    all_in_order = members == list(range(len(candidates.names)))
    scores = found.numbers if all_in_order else found.numbers[:, members]
    where = RowNames(table.place, found.places).__getitem__
    top_class: np.ndarray = scores.argmax(axis=1)
    if len(members) == 1:
        top_class = (scores[:, 0] > (0.5 if kind == "probs" else 0)) ^ matched.flipped
    base = table.label_base if layout.label_base is None else layout.label_base
    indices = class_indices(found.labels, matched.classes, base, top_class, where)
    labels, verified, rows = _by_example(found, indices, scores, layout, where)

    if labels.shape[1] > 1:
        silent = (labels == MISSING).all(axis=0)
        names = found.annotators.texts if found.annotators else found.label_names
        if silent.any() and len(names) == len(silent):
            notes.append(f"No label comes from {listed(np.array(names)[silent].tolist())}.")
        labels = labels[:, ~silent]
    kept = (labels != MISSING).any(axis=1)
    if not kept.any():
        raise ValueError(f"No row has a label in {listed(found.label_names)}.")
    if verified is not None:
        kept |= verified != MISSING
    if num_unlabelled := int(np.sum(~kept)):
        count = "1 row" if num_unlabelled == 1 else f"{num_unlabelled:,} rows"
        notes.append(f"Left out {count} with no label (the first is {where(rows[~kept][0])}).")
    rows = rows[kept]

    places = found.places[rows]
    where = RowNames(table.place, places).__getitem__
    scores = scores if len(rows) == len(scores) else scores[rows]
    candidates.refuse_gaps(scores, members, places, table)
    percent = probabilities.check_declared_kind(scores, kind, layout.percent, was_percent, where)
    if percent and layout.percent is None:
        notes.append("The scores were read as percentages.")
    scores = matched.oriented(probabilities.checked(scores, kind, percent, where), kind)
    if len(members) == 1 and layout.positive is None:
        check_direction(scores, labels[kept], matched.classes)
    weights = None if found.weights is None else found.weights[rows]
    if weights is not None and (bad := ~(np.isfinite(weights) & (weights >= 0))).any():
        raise ValueError(f"The weight in {where(first_bad_row(bad))} is not a number from 0 up.")
    numbered = matched.classes == [str(number) for number in range(len(matched.classes))]
    return LabelledScores(
        scores=scores,
        kind=kind,
        class_names=None if numbered else tuple(matched.classes),
        labels=labels[kept, 0] if labels.shape[1] == 1 else labels[kept],
        verified_labels=None if verified is None else verified[kept],
        weights=weights,
        embeddings=None if found.embeddings is None else found.embeddings[rows],
        row_names=RowNames(
            table.place, places, None if found.ids is None else found.ids.take(rows)
        ),
        num_unlabelled=num_unlabelled,
        notes=notes,
        record={
            "score_columns": [] if candidates.in_list else columns,
            "by_flags": bool(layout.scores or layout.classes),
            "percent": percent,
        },
    )


def _by_example(
    found: Gathered, indices: Ints, scores: Floats, layout: Layout, where: probabilities.Where
) -> tuple[Ints, Ints | None, NDArray[np.intp]]:
    """Returns each example's labels, its verified label, and its row in the table."""
    labels, verified = (indices[:, :-1], indices[:, -1]) if layout.verified else (indices, None)
    if found.annotators is None or found.ids is None:
        return labels, verified, np.arange(len(labels))
    if labels.shape[1] > 1:
        raise ValueError("--annotator goes with a single column of labels.")
    examples = Examples(Labels.from_columns([found.ids.chunks]), where)
    examples.check_same(scores, "scores")
    if found.weights is not None:
        examples.check_same(found.weights, "weights")
    if verified is not None:
        verified = examples.spread(verified, None)[:, 0]
    return examples.spread(labels[:, 0], found.annotators), verified, examples.first_rows
