"""A paper's figures, to show beside a table's own."""

import csv
import dataclasses
import functools
import math
from pathlib import Path

from transts_jax.core.files import PathLike
from transts_jax.studies.axes import Line, labels_of


@dataclasses.dataclass(frozen=True)
class Published:
    """Figures from a paper.

    Attributes:
        file: A CSV laid out like the table. A row starts with its labels, and a column is headed by
            its labels, joined by spaces. Figures are as printed, so mostly in percent. Any row,
            column or cell may be missing.
        source: The paper, the table and its setting.
    """

    file: PathLike
    source: str

    @functools.cached_property
    def _rows(self) -> list[list[str]]:
        with Path(self.file).open(encoding="utf-8-sig", newline="") as file:
            return [[cell.strip() for cell in row] for row in csv.reader(file) if row] or [[]]

    def figure(self, row: Line, column: Line) -> str | None:
        """The figure for one cell, as printed."""
        headings, *rows = self._rows
        labels, heading = list(labels_of(row)), " ".join(labels_of(column))
        found = next((cells for cells in rows if cells[: len(labels)] == labels), [])
        text = dict(zip(headings, found, strict=False)).get(heading)
        if text and not _is_finite(text):
            raise ValueError(f"{self.file} has {text!r} under {heading!r}, which is not a number.")
        return text or None


def _is_finite(text: str) -> bool:
    try:
        return math.isfinite(float(text))
    except ValueError:
        return False
