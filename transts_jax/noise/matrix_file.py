"""Reading a transition matrix that someone has saved."""

import csv
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from transts_jax.core.files import PathLike
from transts_jax.inputs.text_files import find_dialect, text_encoding

Rows = list[list[Any]]


def load_matrix(path: PathLike) -> NDArray[np.float64]:
    """Reads a square matrix of finite numbers. Whether its rows are distributions is not checked.

    Args:
        path: A .npy file; a .json file with a list of rows, alone or under the key "transition" or
            "data"; or a .csv, .tsv or .txt table. A table's header row and index column are
            dropped, so its rows and columns must be in the order of the class indices.

    Raises:
        ValueError: If the file cannot be read or holds anything else.
    """
    return load_named_matrix(path)[0]


def load_named_matrix(path: PathLike) -> tuple[NDArray[np.float64], list[str] | None]:
    """As `load_matrix`, and also returns the classes that a table's header or index lists."""
    file = Path(path).expanduser()
    try:
        match file.suffix.lower():
            case ".npy":
                rows, names = _npy_rows(file), None
            case ".json":
                rows, names = _json_rows(file), None
            case ".csv" | ".tsv" | ".txt":
                rows, names = _split_names(_text_rows(file))
            case _:
                raise ValueError("its name must end in one of .npy, .json, .csv, .tsv, .txt")
        return _square_matrix(rows), names
    except (OSError, ValueError, csv.Error) as error:
        reason = str(getattr(error, "strerror", None) or error).rstrip(".")
        raise ValueError(f"Cannot read a matrix from {file}: {reason}.") from error


def _npy_rows(file: Path) -> Rows:
    try:
        array = np.lib.format.open_memmap(file, mode="r")
    except ValueError as error:
        raise ValueError("it is not a whole array of numbers saved by numpy.save") from error
    if array.ndim != 2 or array.dtype.kind not in "iuf":
        raise ValueError(f"it holds {array.dtype} of shape {array.shape}, not a matrix of numbers")
    return array.tolist()


def _json_rows(file: Path) -> Rows:
    try:
        rows = json.loads(file.read_text(text_encoding(file), errors="replace"))
    except json.JSONDecodeError as error:
        raise ValueError(f"it is not valid JSON ({error})") from error
    if isinstance(rows, dict):
        rows = rows.get("transition", rows.get("data"))
    # pandas' nested objects are refused because they do not say which level is the row.
    if not (isinstance(rows, list) and all(isinstance(row, list) for row in rows)):
        raise ValueError("it must hold a list of rows. From pandas, use to_json(orient='values')")
    return rows


def _text_rows(file: Path) -> Rows:
    text = file.read_text(text_encoding(file), errors="replace").replace(",\t", ", ")
    lines = [line.strip(" ").rstrip(",;\t ") for line in text.splitlines()]
    lines = [line for line in lines if line and not line.startswith(("#", "sep=", "```"))]
    dialect = find_dialect(lines, min_columns=2, padded=True)
    return [[cell.strip() for cell in row] for row in dialect.split(lines)]


def _split_names(rows: Rows) -> tuple[Rows, list[str] | None]:
    """Sets apart a header and an index. Both may be numbers, so the table's shape has to tell."""
    if not rows:
        return rows, None
    header, *body = rows
    index, width = [row[0] for row in body], len(rows[-1])
    has_corner = len(header) == width and _number(header[0]) is None
    if len(rows) == width and (has_corner or len(header) == width - 1):
        columns = header[1:] if has_corner else header
        if _are_names(columns) and _are_names(index):
            if columns != index and sorted(columns) == sorted(index):
                raise ValueError("its rows and its columns list the classes in different orders")
            return [row[1:] for row in body], columns
    if len(rows) == width + 1 and _are_names(header):
        return body, header
    if len(rows) == width - 1 and _are_names([header[0], *index]):
        return [row[1:] for row in rows], [header[0], *index]
    return rows, None


def _are_names(cells: Sequence[str]) -> bool:
    distinct = len(set(cells)) == len(cells)
    return distinct and all(cell.lstrip("-").isdigit() or _number(cell) is None for cell in cells)


def _number(cell: Any) -> float | None:
    try:
        number = float(str(cell).replace(",", "."))
    except ValueError:
        return None
    return number if np.isfinite(number) else None


def _square_matrix(rows: Rows) -> NDArray[np.float64]:
    if not rows:
        raise ValueError("it is empty")
    remedy = "Besides the numbers, it may have only one header row and a first column of names"
    for index, row in enumerate(rows):
        if len(row) != len(rows):
            shape = f"of {len(rows)} rows, row {index} has length {len(row)}"
            raise ValueError(f"it must be square, but {shape}. {remedy}")
    matrix = np.array([[_number(cell) for cell in row] for row in rows], np.float64)
    if np.isnan(matrix).any():
        i, j = np.argwhere(np.isnan(matrix))[0]
        raise ValueError(f"entry [{i}, {j}] is {rows[i][j]!r}, not a finite number. {remedy}")
    return matrix
