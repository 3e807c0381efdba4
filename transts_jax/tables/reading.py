"""Reading a whole table, to fit on or to judge by."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from transts_jax.api import Calibrator
from transts_jax.inputs.checks import Floats, Ints, first_bad_row
from transts_jax.inputs.conversion import Kind
from transts_jax.inputs.votes import MISSING
from transts_jax.tables import score_columns, table_file
from transts_jax.tables.cells import as_lists, as_numbers, as_text, is_list
from transts_jax.tables.formats import READERS, open_table
from transts_jax.tables.labels import (
    Examples,
    Labels,
    binary_classes,
    check_direction,
    class_indices,
)
from transts_jax.tables.matching import (
    Matched,
    Matcher,
    embeddings_for,
    find_embeddings,
    is_flipped,
    match_calibrator,
    read_embeddings,
    recorded,
)
from transts_jax.tables.names import (
    Family,
    NameIndex,
    listed,
    looks_like_id,
    select_columns,
    splits,
)
from transts_jax.tables.score_columns import Candidates, find_candidates, has_fractions
from transts_jax.tables.table_file import Column, Layout, RowBatch, TableFile, naming_file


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
    table: TableFile, first: RowBatch, layout: Layout, kind: str, vectors: Candidates | None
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
    table_file.check_fits_in_memory(table.num_rows, len(candidates.names) + len(labelled))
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
        table_file.check_fits_in_memory(
            num_rows := num_rows + len(batch.places), len(candidates.names)
        )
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


def _one_column(table: TableFile, name: str, flag: str) -> int:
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


def _label_file(table: TableFile, layout: Layout) -> Path | None:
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
    table: TableFile, found: Gathered, sample: Floats, kind: Kind, layout: Layout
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
    family: Family, candidates: Candidates, table: TableFile, layout: Layout
) -> Matched:
    """Names and orders the score columns by --classes, or else by the names that the file lists."""
    members, count = family.members, max(len(family.members), 2)
    table_file.check_num_classes(count)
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
    table: TableFile,
    found: Gathered,
    matched: Matched,
    kind: Kind,
    layout: Layout,
    was_percent: bool,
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
    percent = score_columns.check_declared_kind(scores, kind, layout.percent, was_percent, where)
    if percent and layout.percent is None:
        notes.append("The scores were read as percentages.")
    scores = matched.oriented(score_columns.checked(scores, kind, percent, where), kind)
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
    found: Gathered, indices: Ints, scores: Floats, layout: Layout, where: score_columns.Where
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
        table_file.check_fits_in_memory(table.num_rows, width)

        numbers, places, embeddings = [], [], []
        for batch in table.with_progress("Reading"):
            numbers.append(candidates.read(batch, members))
            candidates.refuse_gaps(numbers[-1], members, batch.places, table)
            places.append(batch.places)
            if vectors:
                embeddings.append(read_embeddings(vectors, batch, table))
        scores, where = np.concatenate(numbers), RowNames(table.place, np.concatenate(places))
        percent = score_columns.check_declared_kind(
            scores, kind, layout.percent, False, where.__getitem__
        )
        scores = score_columns.checked(scores, kind, percent, where.__getitem__)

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
