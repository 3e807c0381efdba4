"""Finding the column names among the first rows of a text file or a sheet."""

from collections.abc import Sequence
from typing import NamedTuple

from transts_jax.inputs.text_files import is_number
from transts_jax.tables.layout import Layout
from transts_jax.tables.names import as_integer, fold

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
