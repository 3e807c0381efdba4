"""From a row for each label to a row for each example."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from transts_jax.inputs.checks import Floats, Ints, first_bad_row
from transts_jax.inputs.votes import MISSING
from transts_jax.tables import limits
from transts_jax.tables.labels import Labels


class Examples:
    """The rows of a long table, grouped by id in the order in which the ids appear.

    Attributes:
        first_rows: The first row of each example.
    """

    def __init__(self, ids: Labels, where: Callable[[int], str]) -> None:
        if blank := [text for text in ids.texts if not text.strip()]:
            raise ValueError(f"The id in {where(ids.first_row(blank[0]))} is empty.")
        self._example, self._where = _without_stray_spaces(ids), where
        self.first_rows: NDArray[np.intp] = np.unique(self._example, return_index=True)[1]

    def check_same(self, values: Floats, what: str) -> None:
        """Raises unless all the rows of an example have the same values."""
        first = self.first_rows[self._example]
        if (differs := ~np.isclose(values, values[first], rtol=1e-4, equal_nan=True)).any():
            row = first_bad_row(differs)
            raise ValueError(
                f"The {what} in {self._where(row)} differ from those in {self._where(first[row])}, "
                "which has the same id. Give --id the column that identifies an example."
            )

    def spread(self, labels: Ints, annotators: Labels | None) -> Ints:
        """Returns shape (examples, annotators). Without annotators there is one column."""
        column = np.zeros_like(labels) if annotators is None else _without_stray_spaces(annotators)
        shape = len(self.first_rows), int(column.max()) + 1
        limits.check_fits_in_memory(*shape)
        wide, rows = np.full(shape, MISSING, np.int32), np.flatnonzero(labels != MISSING)
        cells = self._example[rows], column[rows]
        wide[cells] = labels[rows]
        if (overwritten := wide[cells] != labels[rows]).any():
            raise ValueError(
                f"The label in {self._where(rows[first_bad_row(overwritten)])} contradicts a later "
                "one from the same source for the same id. Remove one of them."
            )
        return wide


def _without_stray_spaces(column: Labels) -> Ints:
    numbers: dict[str, int] = {}
    merged = [numbers.setdefault(text.strip(), len(numbers)) for text in column.texts]
    return np.array(merged, np.int32)[column.codes[:, 0]]
