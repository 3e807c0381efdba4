"""The columns that hold the scores, reading numbers from them, and checking those numbers."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from transts_jax.inputs.checks import Floats, first_bad_row
from transts_jax.tables import table_file
from transts_jax.tables.cells import as_lists, as_numbers, as_python, as_text, is_filled
from transts_jax.tables.names import listed, says_kind, says_scores, select_columns, splits, words
from transts_jax.tables.table_file import Column, Layout, RowBatch, RowNames, TableFile

_ROWS_TO_JUDGE_BY = 200
# Just inside what `fit` accepts. Such rows stay as they are, to give the numbers that Python does.
_CLOSE_TO_ONE = 0.0199
# With fewer rows, logits may lie between 0 and 1 by chance.
_ROWS_TO_BE_SURE = 20


class Candidates(NamedTuple):
    """The numbers of a table that may be scores.

    Attributes:
        columns: The table's columns that hold them.
        names: One for each number of a row. Those in a list are named by their keys or positions.
        in_list: Whether they are all in one column, with a list in each cell.
        certain: Whether every one of them is known to be a score.
    """

    table: TableFile
    columns: list[int]
    names: list[str]
    in_list: bool
    certain: bool

    def read(self, batch: RowBatch, members: Sequence[int] | None = None) -> Floats:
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

    def refuse_gaps(self, scores: Floats, members: Sequence[int], where: RowNames) -> None:
        """Raises on the first cell that held no number, which is read again to quote it."""
        if not (gaps := np.isnan(scores)).any():
            return
        row = first_bad_row(gaps)
        column = self.columns[0 if self.in_list else members[int(gaps[row].argmax())]]
        batch = next(x for x in self.table.batches() if x.places[-1] >= where.places[row])
        index = int(np.searchsorted(batch.places, where.places[row]))
        cell = as_text(batch.columns[column][index : index + 1])[0].as_py() or ""
        found = listed([cell]) if cell.strip() else "empty"
        needed = f"a list of {len(self.names)} numbers" if self.in_list else "a number"
        raise ValueError(
            f"{self.table.names[column]!r} in {where[row]} is {found}, not {needed}. "
            "Correct or remove that row."
        )

    def read_embeddings(self, batch: RowBatch) -> Floats:
        """Returns all the numbers as float32, or raises on a cell that holds no finite one."""
        with np.errstate(over="ignore"):
            vectors = self.read(batch).astype(np.float32)
        vectors[np.isinf(vectors)] = np.nan
        self.refuse_gaps(vectors, range(len(self.names)), self.table.where(batch.places))
        return vectors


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


def find_candidates(table: TableFile, layout: Layout, kind: str, taken: list[int]) -> Candidates:
    """Returns what --scores names, else a list column of scores, else every column of numbers."""
    cells, chosen = table.first.columns, select_columns(table.names, layout.scores, "--scores")
    free = [column for column in chosen or range(len(cells)) if column not in taken]
    plain = [column for column in free if _holds_numbers(cells[column])]
    lists = {x: names for x in set(free) - set(plain) if (names := list_names(cells[x]))}
    if layout.scores and free and not (lists and len(free) == 1):
        table_file.check_num_classes(len(free))
        return Candidates(table, free, [table.names[x] for x in free], False, True)

    named = [column for column in sorted(lists) if says_scores(table.names[column])]
    rivals = (has_fractions(as_numbers(cells[x][:_ROWS_TO_JUDGE_BY])) for x in plain)
    # Beside columns that could be scores, a list of another name is something like an embedding.
    choices = named or ([] if any(rivals) else sorted(lists))
    choices = [x for x in choices if says_kind(table.names[x], kind)] or choices
    choices = [x for x in choices if "estimator" not in words(table.names[x])] or choices
    if len(choices) > 1:
        found = listed(table.names[column] for column in choices)
        raise ValueError(f"The scores could be any of {found}. Choose with --scores.")
    if choices:
        table_file.check_num_classes(len(lists[choices[0]]))
        return Candidates(table, choices, lists[choices[0]], True, True)
    if not plain:
        raise ValueError(
            f"None of the columns {listed(table.names)} holds scores. Name them with --scores."
        )
    affixes = {affix for x in plain for affix, _ in splits(table.names[x]) if says_scores(affix)}
    for column in set(free) - set(plain):
        is_sibling = any(affix in affixes for affix, _ in splits(table.names[column]))
        if is_sibling and not is_filled(cells[column]).any():
            plain = sorted([*plain, column])
    return Candidates(table, plain, [table.names[x] for x in plain], False, False)


def check_declared_kind(
    scores: Floats, kind: str, percent: bool | None, was_percent: bool, where: RowNames
) -> bool:
    """Judges the table as a whole, and returns whether it is a single column of percentages.

    `percent` is what the user said, and `was_percent` what the calibrator was fitted on.
    """
    if kind == "logits":
        _refuse_probs_as_logits(scores)
    if kind == "logits" or scores.shape[1] > 1:
        return False
    return _single_score_is_percent(scores, was_percent, where) if percent is None else percent


def checked_scores(scores: Floats, kind: str, percent: bool, where: RowNames) -> Floats:
    """Checks each row, and returns scores that `fit` and `predict_proba` accept."""
    if kind == "probs":
        return _checked_probs(scores, percent, where)
    if scores.shape[1] > 1 and (bad := ~(np.abs(scores.max(axis=1)) < 3e38)).any():
        raise ValueError(f"The largest logit in {where[first_bad_row(bad)]} is not finite.")
    return scores


def _as_fractions(scores: Floats) -> Floats:
    in_percent = scores.sum(axis=1, keepdims=True) > 10
    return np.where(in_percent, scores / 100, scores) if in_percent.any() else scores


def _is_distribution(probs: Floats) -> NDArray[np.bool_]:
    """Marks the rows whose sum is as near to 1 as the table's number of digits allows."""
    excess = probs.sum(axis=1) - 1
    close = np.abs(excess) <= _CLOSE_TO_ONE
    if not close.all() and np.abs(probs).max() <= 100:
        for step in (10.0**-digits for digits in range(1, 7)):
            if np.allclose(probs, np.round(probs / step) * step, rtol=2e-7, atol=1e-9):
                slack = step / 2 + 1e-9
                below, above = slack * probs.shape[1], slack * (probs > 0).sum(axis=1)
                close |= (-below <= excess) & (excess <= above)
                break
    return close & (probs >= 0).all(axis=1)


def sum_to_one(scores: Floats, share: float = 0.9) -> bool:
    """Whether this share of the rows are probabilities or percentages of all the classes."""
    sample = scores[:: max(len(scores) // 1000, 1)]
    sample = sample[~np.isnan(sample).any(axis=1)]
    if not sample.size or not (np.abs(sample) < 1e30).all():
        return False
    return bool(_is_distribution(_as_fractions(sample)).mean() >= share)


def _refuse_probs_as_logits(scores: Floats) -> None:
    """Raises on probabilities, whose softmax would be nearly uniform and wrong without a sign."""
    if scores.min() < 0 or not scores.any():
        return
    enough = len(scores) >= _ROWS_TO_BE_SURE
    if scores.shape[1] == 1:
        evidence = "all lie between 0 and 1" if enough and scores.max() <= 1 else None
    else:
        exact = np.allclose(scores.sum(axis=1), 1, atol=1e-3) and scores.max() < 1
        total = 100 if scores[0].sum() > 10 else 1
        is_probs = (enough or exact) and sum_to_one(scores)
        evidence = f"sum to {total} in each row" if is_probs else None
    if evidence:
        raise ValueError(
            f"The scores {evidence}, so they are probabilities and not logits. Pass --kind probs."
        )


def _single_score_is_percent(scores: Floats, was_percent: bool, where: RowNames) -> bool:
    """Decides for one column, which has no row sum to show it."""
    above = scores > 1 + 1e-6
    if scores.min() < 0 or scores.max() > 100:
        return False
    if above.any() and (was_percent or (above.mean() > 0.25 and scores.max() > 10)):
        return True
    if above.any():
        row = first_bad_row(above)
        raise ValueError(
            f"The probability in {where[row]} is {scores[row, 0]:g}. If the column holds "
            "percentages, pass --percent."
        )
    if was_percent:
        raise ValueError(
            "The calibrator was fitted on percentages, but none of these scores is above 1. Pass "
            "--percent or --no-percent."
        )
    return False


def _checked_probs(scores: Floats, percent: bool, where: RowNames) -> Floats:
    """Returns fractions. Rows that rounding has taken far from a sum of 1 are scaled back."""
    single = scores.shape[1] == 1
    with np.errstate(invalid="ignore"):
        probs = (scores / 100 if percent else scores) if single else _as_fractions(scores)
    if (outside := (probs < 0) | (probs > 1 + 1e-6)).any():
        row = first_bad_row(outside)
        raise ValueError(
            f"{scores[row][outside[row]][0]:g} in {where[row]} is not a probability. For logits "
            "or log-probabilities, pass --kind logits."
        )
    if single:
        return probs
    if not (fine := _is_distribution(probs)).all():
        row = first_bad_row(~fine)
        raise ValueError(
            f"The {probs.shape[1]} probabilities in {where[row]} sum to {scores[row].sum():.4g}, "
            "not to 1 or 100. Name a column for every class, and no others, with --scores."
        )
    sums = probs.sum(axis=1, keepdims=True)
    if (far := np.abs(sums - 1) > _CLOSE_TO_ONE).any():
        rescaled = np.where(sums > 0, probs / np.maximum(sums, 1e-30), 1 / probs.shape[1])
        return np.where(far, rescaled, probs)
    return probs
