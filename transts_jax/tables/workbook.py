"""Reading a sheet of an xlsx workbook, which is held in memory."""

import contextlib
import itertools
import warnings
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import openpyxl

from transts_jax.inputs.text_files import is_number
from transts_jax.tables import limits
from transts_jax.tables.cells import cell_text, common_type, python_type
from transts_jax.tables.header import ROWS_TO_LOOK_AT, find_header
from transts_jax.tables.layout import Layout
from transts_jax.tables.names import NameIndex, fold, listed
from transts_jax.tables.table import Batch, Table, refusing_damage

_DAMAGED = "It is cut short, has a password, or is not an xlsx workbook."


def open_workbook(path: Path, layout: Layout) -> Table:
    """Reads the sheet that holds the table. A formula counts as its last saved value."""
    with _opened(path) as book:
        sheet = _choose_sheet(book.worksheets, layout)
        head = _head(sheet)
        names, skipped = find_header(head, range(1, len(head) + 1), layout)
        rows, places = [], []
        for place, row in enumerate(_rows(sheet), start=1):
            if place > skipped and any(cell is not None and str(cell).strip() for cell in row):
                rows.append(row)
                places.append(place)
    columns = [list(column) for column in itertools.zip_longest(*rows)]
    while len(columns) > len(names) and all(cell is None for cell in columns[-1]):
        columns.pop()
    names += [""] * (len(columns) - len(names))
    columns += [[None] * len(rows)] * (len(names) - len(columns))
    return Table(
        names=names,
        types=[common_type(set(map(python_type, column))) for column in columns],
        batches=lambda: iter([Batch(columns, np.array(places))] if places else []),
        num_rows=len(places),
        place="row",
    )


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[Any]:
    with refusing_damage(_DAMAGED), zipfile.ZipFile(path) as archive:
        size = sum(member.file_size for member in archive.infolist())
    limits.check_limit(size, limits.MOST_WORKBOOK_BYTES, "bytes unpacked", "Save it as CSV.")
    with warnings.catch_warnings(), path.open("rb") as file:
        # They are about styles and extensions, none of which is read.
        warnings.filterwarnings("ignore", module="openpyxl")
        with refusing_damage(_DAMAGED):
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        yield book


def _rows(sheet: Any) -> Iterator[tuple[Any, ...]]:
    # Some programs record a size that is too small, and openpyxl would stop there.
    sheet.reset_dimensions()
    with refusing_damage(_DAMAGED):
        yield from sheet.iter_rows(values_only=True)


def _head(sheet: Any) -> list[list[str]]:
    rows = itertools.islice(_rows(sheet), ROWS_TO_LOOK_AT)
    return [[cell_text(cell) or "" for cell in row] for row in rows]


def _choose_sheet(sheets: list[Any], layout: Layout) -> Any:
    titles = [sheet.title for sheet in sheets]
    if layout.sheet is not None:
        if (index := NameIndex(titles).find(layout.sheet)) is None:
            raise ValueError(f"It has no sheet {layout.sheet!r}, only {listed(titles)}.")
        return sheets[index]
    wanted = set(map(fold, layout.mentioned))
    cells = {sheet: [cell for row in _head(sheet) for cell in row] for sheet in sheets}
    tests = (
        lambda sheet: sheet.sheet_state == "visible",
        lambda sheet: sum(map(is_number, cells[sheet])) > 1,
        lambda sheet: wanted.intersection(map(fold, cells[sheet])),
    )
    for test in tests:
        sheets = list(filter(test, sheets)) or sheets
    if len(sheets) != 1:
        found = listed(sheet.title for sheet in sheets)
        raise ValueError(f"The scores could be in any of the sheets {found}. Choose with --sheet.")
    return sheets[0]
