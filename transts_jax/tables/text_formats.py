"""Opening CSV, TSV and JSON Lines, and finding the header among a table's first rows."""

import codecs
import collections
import csv
import io
import itertools
import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from transts_jax.inputs.text_files import WINDOWS, is_number, text_encoding
from transts_jax.tables import table_file
from transts_jax.tables.cells import common_type, is_filled, python_type
from transts_jax.tables.names import as_integer, fold
from transts_jax.tables.table_file import Layout, RowBatch, TableFile, rows_per_batch

ROWS_TO_LOOK_AT = 100

Rows = Sequence[Sequence[str]]


class Header(NamedTuple):
    """The column names, and how many rows come before the data."""

    names: list[str]
    num_rows: int


def _filled(row: Sequence[str]) -> set[int]:
    return {column for column, cell in enumerate(row) if cell.strip()}


def find_header(rows: Rows, places: Sequence[int], layout: Layout) -> Header:
    """Skips titles and blank rows. A table without a header gets the names 0, 1, 2 and so on."""
    used = [index for index, row in enumerate(rows) if _filled(row)]
    if not used:
        raise ValueError("It is empty.")
    if layout.header_line is None:
        found, start = _search(rows, used, layout)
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
        return Header([str(column) for column in range(width)], start)
    names = list(rows[found])
    # R writes no name, not even an empty one, above its row names.
    one_short = width == len(names) + 1 and all(len(row) == width for row in body)
    if one_short and len({row[0] for row in body if not _is_fraction(row[0])}) == len(body):
        names.insert(0, "")
    last_used = max((max(_filled(row)) for row in [names, *body] if _filled(row)), default=0)
    return Header(names[: last_used + 1], start)


def _is_fraction(cell: str) -> bool:
    return is_number(cell) and not cell.strip().isdigit()


def _search(rows: Rows, used: list[int], layout: Layout) -> tuple[int | None, int]:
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


_MOST_CHARACTERS_PER_BATCH = 2**24
_SKIPPED = "Skipped lines of text that are not rows"


class _Dialect(NamedTuple):
    delimiter: str
    padded: bool

    def reader(self, lines: Iterable[str]) -> Any:
        return csv.reader(lines, delimiter=self.delimiter, skipinitialspace=self.padded)


def choose_encoding(path: Path, layout: Layout, notes: list[str]) -> str:
    """Returns the encoding that was asked for or found, and notes a guess."""
    if layout.encoding:
        try:
            name = codecs.lookup(layout.encoding).name
        except LookupError as error:
            raise ValueError(f"--encoding {layout.encoding} is not a known encoding.") from error
        return "utf-8-sig" if name == "utf-8" else name
    if (encoding := text_encoding(path)) == WINDOWS:
        notes.append("The text is not Unicode, and was read as Windows-1252. See --encoding.")
    return encoding


def read_lines(file: TextIO) -> Iterator[str]:
    """Yields the lines, without ever holding one that is past the limit."""
    try:
        while line := file.readline(table_file.MOST_LINE_LENGTH):
            if len(line) == table_file.MOST_LINE_LENGTH:
                raise ValueError(f"A line is past the limit of {len(line):,} characters.")
            yield line
    except UnicodeError as error:
        raise ValueError(
            f"It is cut short, or is not {file.encoding} text. If it is whole, pass --encoding."
        ) from error


def take_lines(lines: Iterator[str], most: int) -> list[str]:
    """Returns the next lines: fewer than `most` if they are long."""
    taken, size = [], 0
    for line in itertools.islice(lines, most):
        taken.append(line)
        if (size := size + len(line)) > _MOST_CHARACTERS_PER_BATCH:
            break
    return taken


def open_delimited(path: Path, layout: Layout) -> TableFile:
    """Finds the encoding, the separator and the header."""
    notes: list[str] = []
    encoding = choose_encoding(path, layout, notes)
    csv.field_size_limit(table_file.MOST_LINE_LENGTH)
    with path.open(encoding=encoding, newline="") as file:
        sample = take_lines(read_lines(file), ROWS_TO_LOOK_AT + (layout.header_line or 0))
    if "".join(sample).count("\0") > len(sample):
        raise ValueError("It is not text. Check that its extension is that of its format.")
    dialect = _find_dialect(sample)
    reader = dialect.reader(sample)
    rows, ends = [], [0]
    for row in reader:
        table_file.check_limit(
            len(row), table_file.MOST_COLUMNS, "columns", "Rows must be examples."
        )
        rows.append(row)
        ends.append(reader.line_num)
    names, skipped = find_header(rows, [end + 1 for end in ends[:-1]], layout)

    def batches() -> Iterator[RowBatch]:
        with path.open(encoding=encoding, newline="") as file:
            lines = itertools.islice(read_lines(file), ends[skipped], None)
            done = ends[skipped]
            while chunk := take_lines(lines, rows_per_batch(len(names))):
                batch, count = _parse_regular(chunk, done, dialect, len(names)), len(chunk)
                if batch is None:
                    batch, count = _parse_any(chunk, lines, done, dialect, len(names), notes)
                done += count
                if len((batch := _data_rows(batch, names)).places):
                    yield batch

    num_rows = path.stat().st_size * len(rows) // len("".join(sample).encode(encoding))
    types = [pa.string()] * len(names)
    return TableFile(
        names=names, types=types, batches=batches, num_rows=num_rows, place="line", notes=notes
    )


def _find_dialect(sample: list[str]) -> _Dialect:
    """The separator that leaves the most digits in whole cells, which sees past decimal commas."""
    text = "".join(sample)
    lines = sample if len(text) < 2**18 else [line[:2000] for line in sample]

    def merit(dialect: _Dialect) -> tuple[int, int]:
        rows = list(dialect.reader(lines))
        digits = sum(len(cell.strip()) for row in rows for cell in row if is_number(cell))
        return digits, sum(len(row) > 1 for row in rows)

    dialects = [_Dialect(mark, f'{mark} "' in text) for mark in ",;\t|"]
    best = max(dialects, key=merit)
    return best if any(merit(best)) else max([best, _Dialect(" ", True)], key=merit)


def _parse_regular(chunk: list[str], done: int, dialect: _Dialect, width: int) -> RowBatch | None:
    """Arrow's fast way, for when each line is one full row."""
    if dialect.padded or not chunk[-1].endswith("\n"):
        return None
    # A quote that is still open swallows the added line, which the count of rows then shows.
    data = "".join([*chunk, "\n"]).encode()
    names = [str(column) for column in range(width)]
    try:
        table = pyarrow.csv.read_csv(
            io.BytesIO(data),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data)),
            pyarrow.csv.ParseOptions(
                delimiter=dialect.delimiter, ignore_empty_lines=False, newlines_in_values=True
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid:
        return None
    if len(table) != len(chunk) + 1:
        return None
    columns = [column.combine_chunks()[:-1] for column in table.columns]
    return RowBatch(columns, done + 1 + np.arange(len(chunk)))


def _parse_any(
    chunk: list[str],
    rest: Iterator[str],
    done: int,
    dialect: _Dialect,
    width: int,
    notes: list[str],
) -> tuple[RowBatch, int]:
    """Also reads short rows and cells of several lines. Returns how many lines it took."""
    ended: list[bool] = []

    def lines() -> Iterator[str]:
        yield from chunk
        # Not `yield from`, which would close the file's lines along with this generator.
        while line := next(rest, ""):
            yield line
        ended.append(True)

    reader = dialect.reader(lines())
    rows, places = [], []
    while (start := reader.line_num) < len(chunk):
        place = done + start + 1
        try:
            row = next(reader)
        except csv.Error as error:
            raise ValueError(f"Line {place} cannot be read: {error}.") from error
        if ended:
            raise ValueError(f"A quote in line {place} is never closed. Is the file cut short?")
        unfinished = chunk[start][-1] not in "\r\n"
        if len(row) == 1 < width and _is_remark(row[0], unfinished):
            if not any(note.startswith(_SKIPPED) for note in notes):
                notes.append(f"{_SKIPPED} (the first is line {place}).")
            continue
        if any(cell.strip() for cell in row[width:]):
            raise ValueError(
                f"Line {place} has {len(row)} cells but the header has {width}. Text with "
                f"{dialect.delimiter!r} in it needs quotes."
            )
        if len(row) < width and unfinished and chunk[start].strip():
            raise ValueError(f"It is cut short: line {place} has {len(row)} of {width} cells.")
        rows.append(row[:width] + [""] * (width - len(row)))
        places.append(place)
    columns = [pa.array(column, pa.string()) for column in zip(*rows, strict=True)]
    return RowBatch(columns, np.array(places, np.int64)), reader.line_num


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


def open_json_lines(path: Path, layout: Layout) -> TableFile:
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
