"""Text files of cells, as spreadsheets save them and read them back."""

import codecs
import json
import re
from pathlib import Path

WINDOWS = "cp1252"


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


_NUMBER = re.compile(r"\s*[-+−]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?\s*%?|inf)\s*", re.IGNORECASE)


def is_number(cell: str) -> bool:
    """Whether the cell spells a number."""
    return _NUMBER.fullmatch(cell) is not None


def guard_formula(text: str) -> str:
    """Puts an apostrophe before text that a spreadsheet would run."""
    return f"'{text}" if re.match(r"[-=+@\t\r].", text) and not is_number(text) else text
