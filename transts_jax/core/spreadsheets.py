"""How a spreadsheet reads a cell of a CSV, and keeping text as text there."""

import re

_NUMBER = re.compile(r"\s*[-+−]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?\s*%?|inf)\s*", re.IGNORECASE)


def is_number(cell: str) -> bool:
    """Whether the cell spells a number."""
    return _NUMBER.fullmatch(cell) is not None


def guard_formula(text: str) -> str:
    """Puts an apostrophe before text that a spreadsheet would run."""
    return f"'{text}" if re.match(r"[-=+@\t\r].", text) and not is_number(text) else text
