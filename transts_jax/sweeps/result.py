"""The table that a sweep returns."""

import csv
import io
import math
from collections.abc import Mapping
from typing import Any

from numpy.typing import NDArray

from transts_jax.core.files import PathLike, write_text
from transts_jax.inputs.text_files import guard_formula
from transts_jax.sweeps.axes import AXES

PUBLISHED, FRESH_CORRUPTION = "published", "fresh_corruption"


class SweepResult(dict[str, NDArray[Any]]):
    """Columns by name, with a row for each setting. `pandas.DataFrame(result)` takes it as it is.

    The columns are `mode`, `transition`, one for each axis, `temperature`, the solver's status,
    `matrix_error` if a true matrix is known, and the metrics.
    """

    @property
    def mode(self) -> str:
        """Either "published" or "fresh_corruption"."""
        return str(self["mode"][0])

    @property
    def axes(self) -> tuple[str, ...]:
        """The columns that label the settings. The last varies fastest."""
        return tuple(name for name in self if name in AXES)

    def rows(self) -> list[dict[str, Any]]:
        """Returns a dict of plain Python values for each setting."""
        columns = [column.tolist() for column in self.values()]
        return [dict(zip(self, row, strict=True)) for row in zip(*columns, strict=True)]

    def to_csv(self, path: PathLike) -> None:
        """Writes the table atomically, with metrics as fractions. What is unknown is blank."""
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        writer.writerow(self)
        writer.writerows(map(_cells, self.rows()))
        write_text(path, text.getvalue())


def _cells(row: Mapping[str, Any]) -> list[Any]:
    return [_cell(value) for value in row.values()]


def _cell(value: Any) -> Any:
    if isinstance(value, float):
        return "" if math.isnan(value) else f"{value:.7g}"
    return guard_formula(value) if isinstance(value, str) else value
