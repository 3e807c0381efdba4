"""Which cells of a table compete with one another, and which of them are best."""

from collections.abc import Sequence
from typing import NamedTuple

from transts_jax.comparison.methods import BASELINES
from transts_jax.studies.study import Table
from transts_jax.studies.summaries import Filled, Summary
from transts_jax.typesetting.quantities import best_places

_TRAINING_METHOD = ("train.method", "train.loss", "train.post_processor")


class Ranking(NamedTuple):
    """The (row, column) of each best cell, and a caption's words for what that means."""

    best: set[tuple[int, int]]
    meaning: str


def method_axes(table: Table) -> list[str]:
    """The axes along which the calibrator changes, or else those along which the training does."""
    return _changing(table, ["calibrator"]) or _changing(table, _TRAINING_METHOD)


def _changing(table: Table, fields: Sequence[str]) -> list[str]:
    found: dict[str, set[str]] = {}
    for line in table.rows.lines + table.columns.lines:
        for name, _, settings in line:
            found.setdefault(name, set()).add(repr([settings.get(field) for field in fields]))
    return [name for name, values in found.items() if len(values) > 1]


def rank(filled: Filled) -> Ranking:
    """Compares the cells that differ in their method alone."""
    methods = method_axes(filled.table)
    groups: dict[tuple[str, ...], dict[tuple[int, int], Summary]] = {}
    for i, row in enumerate(filled.rows):
        for j, summary in enumerate(row):
            others = (label for name, label in summary.cell.labels.items() if name not in methods)
            groups.setdefault((summary.cell.metric, *others), {})[i, j] = summary
    best, has_oracles = set(), False
    for group in groups.values():
        oracles = [_is_oracle(summary, list(group.values())) for summary in group.values()]
        # A mean over fewer seeds is of other runs, which may be the easier ones.
        means = [
            summary.mean if summary.status == "done" and not is_oracle else None
            for summary, is_oracle in zip(group.values(), oracles, strict=True)
        ]
        metric = next(iter(group.values())).cell.metric
        best |= {list(group)[place] for place in best_places(metric, means)}
        has_oracles |= any(oracles)
    return Ranking(best, _meaning(filled, methods, has_oracles) if best else "")


def _is_oracle(summary: Summary, group: Sequence[Summary]) -> bool:
    baseline = BASELINES.get(summary.cell.repeats[0][1].calibrator)
    if baseline and baseline.needs in ("val_clean_labels", "true_transition"):
        return True
    # Calibrators of one network are on equal terms, whatever that network was trained on.
    return summary.cell.reads_clean_labels and not all(x.cell.reads_clean_labels for x in group)


def _meaning(filled: Filled, methods: Sequence[str], has_oracles: bool) -> str:
    rows, columns = filled.table.rows, filled.table.columns
    if set(rows.names) == set(methods):
        scope = "in each column"
    elif set(columns.names) == set(methods):
        scope = "in each row"
    else:
        others = [name for name in (*rows.names, *columns.names) if name not in methods]
        scope = f"for each {' and '.join(others)}" if others else "in the table"
    words = f"Bold marks the best {' and '.join(methods)} {scope}, and any that print the same."
    if has_oracles:
        words += " Oracles read clean labels, and do not compete."
    if any(summary.status == "partial" for summary in filled.summaries):
        words += " A cell that lacks a seed does not compete."
    return words
