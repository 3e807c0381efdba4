"""Reading CSV and TSV. Every cell stays the text that it was, so nothing is lost to a guess."""

import codecs
import csv
import io
import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from transts_jax.inputs.text_files import WINDOWS, is_number, text_encoding
from transts_jax.tables import limits
from transts_jax.tables.cells import is_filled
from transts_jax.tables.header import ROWS_TO_LOOK_AT, find_header
from transts_jax.tables.layout import Layout
from transts_jax.tables.table import Batch, Table, rows_per_batch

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
        while line := file.readline(limits.MOST_LINE_LENGTH):
            if len(line) == limits.MOST_LINE_LENGTH:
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


def open_delimited(path: Path, layout: Layout) -> Table:
    """Finds the encoding, the separator and the header."""
    notes: list[str] = []
    encoding = choose_encoding(path, layout, notes)
    csv.field_size_limit(limits.MOST_LINE_LENGTH)
    with path.open(encoding=encoding, newline="") as file:
        sample = take_lines(read_lines(file), ROWS_TO_LOOK_AT + (layout.header_line or 0))
    if "".join(sample).count("\0") > len(sample):
        raise ValueError("It is not text. Check that its extension is that of its format.")
    dialect = _find_dialect(sample)
    reader = dialect.reader(sample)
    rows, ends = [], [0]
    for row in reader:
        limits.check_limit(len(row), limits.MOST_COLUMNS, "columns", "Rows must be examples.")
        rows.append(row)
        ends.append(reader.line_num)
    names, skipped = find_header(rows, [end + 1 for end in ends[:-1]], layout)

    def batches() -> Iterator[Batch]:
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
    return Table(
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


def _parse_regular(chunk: list[str], done: int, dialect: _Dialect, width: int) -> Batch | None:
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
    return Batch(columns, done + 1 + np.arange(len(chunk)))


def _parse_any(
    chunk: list[str],
    rest: Iterator[str],
    done: int,
    dialect: _Dialect,
    width: int,
    notes: list[str],
) -> tuple[Batch, int]:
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
    return Batch(columns, np.array(places, np.int64)), reader.line_num


def _is_remark(cell: str, unfinished: bool) -> bool:
    """Whether a line of one cell is a comment or a footer, and not a row that lost its end."""
    words = [word for word in cell.split() if not is_number(word)]
    return cell.startswith(("#", "```", "\x1a")) or (len(words) > 1 and not unfinished)


def _data_rows(batch: Batch, names: list[str]) -> Batch:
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
    return Batch([pc.filter(column, kept) for column in batch.columns], batch.places[kept])
