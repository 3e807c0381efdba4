"""Which encoding a text file was saved in."""

import codecs
import json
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
