"""The columns that hold the scores, and reading numbers from them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from transts_jax.inputs.checks import Floats, first_bad_row
from transts_jax.tables import limits
from transts_jax.tables.cells import as_lists, as_numbers, as_python, as_text, is_filled
from transts_jax.tables.families import says_kind, says_scores, splits
from transts_jax.tables.layout import Layout
from transts_jax.tables.names import listed, select_columns, words
from transts_jax.tables.table import Batch, Column, Table

_ROWS_TO_JUDGE_BY = 200


class Candidates(NamedTuple):
    """The numbers of a table that may be scores.

    Attributes:
        columns: The table's columns that hold them.
        names: One for each number of a row. Those in a list are named by their keys or positions.
        in_list: Whether they are all in one column, with a list in each cell.
        certain: Whether every one of them is known to be a score.
    """

    columns: list[int]
    names: list[str]
    in_list: bool
    certain: bool

    def read(self, batch: Batch, members: Sequence[int] | None = None) -> Floats:
        """Returns shape (rows, names), or only some members, with NaN where there is no number."""
        if not self.in_list:
            columns = self.columns if members is None else [self.columns[x] for x in members]
            return np.stack([as_numbers(batch.columns[column]) for column in columns], axis=1)
        column, width = batch.columns[self.columns[0]], len(self.names)
        numbers = np.full((len(column), width), np.nan)
        if _keys(column):
            cells = [cell if isinstance(cell, dict) else {} for cell in as_python(column)]
            numbers = np.stack([as_numbers([x.get(key) for x in cells]) for key in self.names], 1)
        elif (lists := as_lists(column)) is not None:
            whole = pc.equal(pc.list_value_length(lists), width).fill_null(False)
            flat = as_numbers(lists.filter(whole).flatten())
            numbers[whole.to_numpy(zero_copy_only=False)] = flat.reshape(-1, width)
        return numbers if members is None else numbers[:, members]

    def refuse_gaps(
        self, scores: Floats, members: Sequence[int], places: NDArray[np.int64], table: Table
    ) -> None:
        """Raises on the first cell that held no number, which is read again to quote it."""
        if not (gaps := np.isnan(scores)).any():
            return
        row = first_bad_row(gaps)
        column = self.columns[0 if self.in_list else members[int(gaps[row].argmax())]]
        batch = next(batch for batch in table.batches() if batch.places[-1] >= places[row])
        index = int(np.searchsorted(batch.places, places[row]))
        cell = as_text(batch.columns[column][index : index + 1])[0].as_py() or ""
        found = listed([cell]) if cell.strip() else "empty"
        needed = f"a list of {len(self.names)} numbers" if self.in_list else "a number"
        raise ValueError(
            f"{table.names[column]!r} in {table.place} {places[row]} is {found}, not {needed}. "
            "Correct or remove that row."
        )


def has_fractions(numbers: Floats) -> Any:
    """Whether each column holds any number that is not whole."""
    return (numbers > np.floor(numbers)).any(axis=0)


def _keys(column: Column) -> list[str]:
    first = next((cell for cell in as_python(column[:16]) if cell), None)
    return list(first) if isinstance(first, dict) else []


def list_names(column: Column) -> list[str]:
    """A name for each entry, if the cells are lists or mappings of numbers."""
    sample = column[:16]
    if (lists := as_lists(sample)) is None or not _holds_numbers(lists.flatten()):
        return []
    width = pc.mode(pc.list_value_length(lists))[0]["mode"].as_py()
    return _keys(sample) or [str(index) for index in range(width)]


def _holds_numbers(column: Column) -> bool:
    sample = column[:_ROWS_TO_JUDGE_BY]
    count = np.sum(~np.isnan(as_numbers(sample)))
    # A damaged column has to be seen as numbers, or its class would vanish without a word.
    return bool(5 * count > len(sample) or 5 * count > is_filled(sample).sum())


def find_candidates(
    table: Table, first: Batch, layout: Layout, kind: str, taken: Sequence[int] = ()
) -> Candidates:
    """Returns what --scores names, else a list column of scores, else every column of numbers."""
    if layout.scores:
        free = select_columns(table.names, layout.scores, "--scores")
    else:
        free = list(range(len(table.names)))
    free = [column for column in free if column not in taken]
    plain = [column for column in free if _holds_numbers(first.columns[column])]
    lists = {x: names for x in set(free) - set(plain) if (names := list_names(first.columns[x]))}
    if layout.scores and free and not (lists and len(free) == 1):
        limits.check_num_classes(len(free))
        return Candidates(free, [table.names[x] for x in free], False, True)

    named = [column for column in sorted(lists) if says_scores(table.names[column])]
    rivals = (has_fractions(as_numbers(first.columns[x][:_ROWS_TO_JUDGE_BY])) for x in plain)
    # Beside columns that could be scores, a list of another name is something like an embedding.
    choices = named or ([] if any(rivals) else sorted(lists))
    choices = [x for x in choices if says_kind(table.names[x], kind)] or choices
    choices = [x for x in choices if "estimator" not in words(table.names[x])] or choices
    if len(choices) > 1:
        found = listed(table.names[column] for column in choices)
        raise ValueError(f"The scores could be any of {found}. Choose with --scores.")
    if choices:
        limits.check_num_classes(len(lists[choices[0]]))
        return Candidates(choices, lists[choices[0]], True, True)
    if not plain:
        raise ValueError(
            f"None of the columns {listed(table.names)} holds scores. Name them with --scores."
        )
    affixes = {affix for x in plain for affix, _ in splits(table.names[x]) if says_scores(affix)}
    for column in set(free) - set(plain):
        is_sibling = any(affix in affixes for affix, _ in splits(table.names[column]))
        if is_sibling and not is_filled(first.columns[column]).any():
            plain = sorted([*plain, column])
    return Candidates(plain, [table.names[x] for x in plain], False, False)
