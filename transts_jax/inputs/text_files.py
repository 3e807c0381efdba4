"""Text files of cells, as spreadsheets save them and read them back."""

import codecs
import csv
import json
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

WINDOWS = "cp1252"
_NUMBER = re.compile(r"\s*[-+−]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?\s*%?|inf)\s*", re.IGNORECASE)


def text_encoding(path: Path) -> str:
    """Returns the file's form of Unicode, or the western Windows code page if it has none."""
    with path.open("rb") as file:
        encoding = json.detect_encoding(file.read(4))
        if encoding != "utf-8":
            return encoding
        file.seek(0)
        # The first accent may be anywhere in the file.
        decoder = codecs.getincrementaldecoder(encoding)()
        try:
            while block := file.read(2**20):
                decoder.decode(block)
        except UnicodeDecodeError:
            return WINDOWS
    return encoding


def is_number(cell: str) -> bool:
    """Whether the cell spells a number."""
    return _NUMBER.fullmatch(cell) is not None


class Dialect(NamedTuple):
    """What separates the cells of a line, and whether spaces may follow it."""

    delimiter: str
    padded: bool

    def split(self, lines: Iterable[str]) -> Any:
        """Returns a `csv.reader`, which yields each row as a list of cells."""
        return csv.reader(lines, delimiter=self.delimiter, skipinitialspace=self.padded)


def find_dialect(lines: Sequence[str], *, min_columns: int = 1, padded: bool = False) -> Dialect:
    """Returns the separator that leaves the most digits in cells that are numbers.

    General sniffers (csv.Sniffer, CleverCSV, DuckDB) do not know that the cells are numbers, and
    often split `0,9;0,1` at its decimal commas. With `padded`, spaces before a cell are dropped.
    """
    text = "".join(lines)
    sample = lines if len(text) < 2**18 else [line[:2000] for line in lines]

    def merit(dialect: Dialect) -> tuple[int, int]:
        rows = [row for row in dialect.split(sample) if len(row) >= min_columns]
        digits = sum(len(cell.strip()) for row in rows for cell in row if is_number(cell))
        return digits, sum(len(row) > 1 for row in rows)

    best = max((Dialect(mark, padded or f'{mark} "' in text) for mark in ",;\t|"), key=merit)
    digits, num_split = merit(best)
    # Spaces come last, since they also stand inside a cell such as `[0.1 0.2 0.7]`.
    if digits or 2 * num_split >= sum(map(any, best.split(sample))):
        return best
    return max(best, Dialect(" ", True), key=merit)


def guard_formula(text: str) -> str:
    """Puts an apostrophe before text that a spreadsheet would run."""
    return f"'{text}" if re.match(r"[-=+@\t\r].", text) and not is_number(text) else text
