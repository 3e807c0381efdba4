"""Opening CSV, TSV and JSON Lines, and finding the header among a table's first rows."""

import codecs
import collections
import csv
import itertools
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from transts_jax.inputs.text_files import WINDOWS, Dialect, find_dialect, is_number, text_encoding
from transts_jax.tables import table_file
from transts_jax.tables.cells import common_type, is_filled, python_type
from transts_jax.tables.names import as_integer, fold, numbered
from transts_jax.tables.table_file import Layout, RowBatch, TableFile, rows_per_batch

Rows = Sequence[Sequence[str]]

ROWS_TO_LOOK_AT = 100
_MOST_LINE_LENGTH = _MOST_CHARACTERS_PER_BATCH = 2**24
_SKIPPED = "Skipped lines of text that are not rows"


class _Lines:
    """The lines of a text file. One that is past the limit is never held whole.

    Attributes:
        latest: The line that was read last, or "" once the file has ended.
        num_characters: How many have been read.
    """

    def __init__(self, path: Path, encoding: str) -> None:
        self._path, self._encoding = path, encoding
        self.latest, self.num_characters = "", 0

    def __iter__(self) -> Iterator[str]:
        try:
            with self._path.open(encoding=self._encoding, newline="") as file:
                while line := file.readline(_MOST_LINE_LENGTH):
                    if len(line) == _MOST_LINE_LENGTH:
                        raise ValueError(f"A line is past the limit of {len(line):,} characters.")
                    self.latest = line
                    self.num_characters += len(line)
                    yield line
        except UnicodeError as error:
            raise ValueError(
                f"It is cut short, or is not {self._encoding} text. If it is whole, pass "
                "--encoding."
            ) from error
        self.latest = ""


def _choose_encoding(path: Path, layout: Layout) -> tuple[str, list[str]]:
    """Returns the encoding that was asked for or detected, and a note if it is a guess."""
    if not layout.encoding:
        guess = "The text is not Unicode, and was read as Windows-1252. See --encoding."
        return (encoding := text_encoding(path)), [guess] if encoding == WINDOWS else []
    try:
        name = codecs.lookup(layout.encoding).name
    except LookupError as error:
        raise ValueError(f"--encoding {layout.encoding} is not a known encoding.") from error
    return "utf-8-sig" if name == "utf-8" else name, []


def open_delimited(path: Path, layout: Layout) -> TableFile:
    """Opens CSV or TSV. Every cell stays the text that it was, so nothing is lost to a guess."""
    encoding, notes = _choose_encoding(path, layout)
    csv.field_size_limit(_MOST_LINE_LENGTH)
    lines, sample = _Lines(path, encoding), []
    for line in itertools.islice(lines, ROWS_TO_LOOK_AT + (layout.header_line or 0)):
        sample.append(line)
        if lines.num_characters > _MOST_CHARACTERS_PER_BATCH:
            break
    if "".join(sample).count("\0") > len(sample):
        raise ValueError("It is not text. Check that its extension is that of its format.")
    dialect = find_dialect(sample)
    reader, rows, places = dialect.split(sample), [], [1]
    for row in reader:
        table_file.check_num_columns(len(row))
        rows.append(row)
        places.append(reader.line_num + 1)
    names, skipped = find_header(rows, places[:-1], layout)

    def batches() -> Iterator[RowBatch]:
        split = _split_rows(_Lines(path, encoding), dialect, skipped, len(names), notes)
        return (kept for batch in split if len((kept := _data_rows(batch, names)).places))

    return TableFile(
        names=names,
        types=[pa.string()] * len(names),
        batches=batches,
        num_rows=path.stat().st_size * len(rows) // len("".join(sample).encode(encoding)),
        place="line",
        notes=notes,
    )


def _split_rows(
    lines: _Lines, dialect: Dialect, skipped: int, width: int, notes: list[str]
) -> Iterator[RowBatch]:
    """Yields the rows after the skipped ones, each with `width` cells and its first line."""
    reader, height = dialect.split(lines), rows_per_batch(width)
    list(itertools.islice(reader, skipped))
    place = reader.line_num + 1

    def mended(row: list[str]) -> list[str]:
        if not lines.latest:
            raise ValueError(f"A quote in line {place} is never closed. Is the file cut short?")
        unfinished = reader.line_num == place and lines.latest[-1] not in "\r\n"
        if len(row) == 1 and _is_remark(row[0], unfinished):
            if not any(note.startswith(_SKIPPED) for note in notes):
                notes.append(f"{_SKIPPED} (the first is line {place}).")
            return [""] * width
        if any(cell.strip() for cell in row[width:]):
            raise ValueError(
                f"Line {place} has {len(row)} cells but the header has {width}. Text with "
                f"{dialect.delimiter!r} in it needs quotes."
            )
        if len(row) < width and unfinished and lines.latest.strip():
            raise ValueError(f"It is cut short: line {place} has {len(row)} of {width} cells.")
        return row[:width] + [""] * (width - len(row))

    while True:
        # The cells go in one flat list, since a list for each row keeps the garbage collector busy.
        cells: list[str] = []
        places = []
        end, most = place + height, lines.num_characters + _MOST_CHARACTERS_PER_BATCH
        try:
            for row in reader:
                cells += row if len(row) == width and lines.latest else mended(row)
                places.append(place)
                place = reader.line_num + 1
                if place >= end or lines.num_characters > most:
                    break
        except csv.Error as error:
            raise ValueError(f"Line {place} cannot be read: {error}.") from error
        if not places:
            return
        columns = [pa.array(cells[column::width], pa.string()) for column in range(width)]
        yield RowBatch(columns, np.array(places, np.int64))


def _is_remark(cell: str, unfinished: bool) -> bool:
    """Whether a line of one cell is a comment or a footer, and not a row that lost its end."""
    words = [word for word in cell.split() if not is_number(word)]
    return cell.startswith(("#", "```", "\x1a")) or (len(words) > 1 and not unfinished)


def _data_rows(batch: RowBatch, names: list[str]) -> RowBatch:
    """Drops blank rows, and the repeated headers of files that were joined."""
    blank, header = np.ones((2, len(batch.places)), bool)
    for name, column in zip(names, batch.columns, strict=False):
        if not (blank.any() or header.any()):
            break
        blank &= ~is_filled(column)
        header &= pc.equal(column, name).to_numpy(zero_copy_only=False)
    kept = ~blank & ~(header & (not all(map(is_number, names))))
    if kept.all():
        return batch
    return RowBatch([pc.filter(column, kept) for column in batch.columns], batch.places[kept])


def find_header(rows: Rows, places: Sequence[int], layout: Layout) -> tuple[list[str], int]:
    """Returns the column names, and how many rows come before the data.

    Titles and blank rows are skipped. A table without a header gets the names 0, 1, 2 and so on.
    """
    used = [index for index, row in enumerate(rows) if _filled(row)]
    if not used:
        raise ValueError("It is empty.")
    if layout.header_line is None:
        found, start = _search_header(rows, used, layout)
    elif layout.header_line == 0:
        found, start = None, 0
    elif layout.header_line in places:
        found = places.index(layout.header_line)
        start = found + 1
    else:
        raise ValueError(f"--header-line must be from 0 to {places[-1]}.")
    body = [row for row in rows[start:] if _filled(row)]
    width = max((max(_filled(row)) + 1 for row in body[:1]), default=0)
    if found is None:
        return numbered(width), start
    names = list(rows[found])
    # R writes no name, not even an empty one, above its row names.
    one_short = width == len(names) + 1 and all(len(row) == width for row in body)
    if one_short and len({row[0] for row in body if not _is_fraction(row[0])}) == len(body):
        names.insert(0, "")
    last_used = max((max(_filled(row)) for row in [names, *body] if _filled(row)), default=0)
    return names[: last_used + 1], start


def _filled(row: Sequence[str]) -> set[int]:
    return {column for column, cell in enumerate(row) if cell.strip()}


def _is_fraction(cell: str) -> bool:
    return is_number(cell) and not cell.strip().isdigit()


def _search_header(rows: Rows, used: list[int], layout: Layout) -> tuple[int | None, int]:
    """Returns the header's row, if there is one, and the first row after it."""
    body = [rows[index] for index in used[len(used) // 2 :]]
    numeric = {
        column
        for column in range(max(map(len, body)))
        if 2 * sum(column < len(row) and is_number(row[column]) for row in body) > len(body)
    }
    wanted = {fold(name) for name in layout.mentioned if as_integer(name) is None}
    for index in used:
        row = rows[index]
        if wanted.intersection(map(fold, row)) and 2 * len(_filled(row)) > max(len(numeric), 2):
            return index, index + 1
    # An index has no name, so the first columns may be blank.
    needed = {column for column in numeric if column > 0} or _filled(body[-1]) - {0} or {0}
    full = [index for index in used if needed <= _filled(rows[index])] or used
    found = full[0]
    for index in full[1:]:
        cells = [rows[index][column] for column in numeric & _filled(rows[index])]
        # A title may be as wide as a narrow table. Missing values repeat, and names do not.
        if not cells or any(map(is_number, cells)) or len(set(cells)) < len(cells):
            break
        if {fold(cell) for cell in cells} & {"na", "nan"}:
            break
        found = index
    cells = [rows[found][column] for column in numeric & _filled(rows[found])]
    if not (all(map(is_number, cells)) and any(map(_is_fraction, cells))):
        return found, found + 1
    if found and len(rows[found - 1]) == len(rows[found]) - 1 > 1:
        return found - 1, found
    return None, found


def open_json_lines(path: Path, layout: Layout) -> TableFile:
    """Reads the file once for its keys, any of which may first appear in the last line."""
    encoding, notes = _choose_encoding(path, layout)
    types, num_rows, width = collections.defaultdict(set), 0, 0
    for _, record in _records(path, encoding):
        if not num_rows:
            width = sum(len(x) if isinstance(x, list | dict) else 1 for x in record.values())
        num_rows += 1
        for name, cell in record.items():
            types[name].add(python_type(cell))

    def batches() -> Iterator[RowBatch]:
        records = _records(path, encoding)
        while chunk := list(itertools.islice(records, rows_per_batch(width + len(types)))):
            columns = [[record.get(name) for _, record in chunk] for name in types]
            yield RowBatch(columns, np.array([place for place, _ in chunk]))

    return TableFile(
        names=list(types),
        types=[common_type(found) for found in types.values()],
        batches=batches,
        num_rows=num_rows,
        place="line",
        notes=notes,
    )


def _records(path: Path, encoding: str) -> Iterator[tuple[int, dict[str, Any]]]:
    # Arrow's reader is not used, as it changes dates and long integers.
    for place, line in enumerate(_Lines(path, encoding), start=1):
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
