"""A table's cells, gathered over their seeds."""

import dataclasses
import statistics
from collections.abc import Sequence
from pathlib import Path

from transts_jax.report import table as columns
from transts_jax.studies.outcomes import Outcome, Outcomes
from transts_jax.studies.plan import Cell
from transts_jax.studies.study import Table


@dataclasses.dataclass(frozen=True)
class Summary:
    """One cell.

    Attributes:
        outcomes: One for each seed, or None where it has not been scored.
        failures: Why runs of this cell ended early.
        published: The paper's figure, as printed.
    """

    cell: Cell
    outcomes: Sequence[Outcome | None]
    failures: Sequence[str]
    published: str | None

    @property
    def by_seed(self) -> list[float | None]:
        return [x.values.get(self.cell.metric) if x else None for x in self.outcomes]

    @property
    def values(self) -> list[float]:
        return [value for value in self.by_seed if value is not None]

    @property
    def mean(self) -> float | None:
        return statistics.fmean(self.values) if self.values else None

    @property
    def spread(self) -> float | None:
        """The sample standard deviation."""
        return statistics.stdev(self.values) if self.values[1:] else None

    @property
    def status(self) -> str:
        """One of done, partial, failed, undefined and not run."""
        if self.values:
            return "done" if len(self.values) == len(self.outcomes) else "partial"
        if any(x and x.values for x in self.outcomes):
            return "undefined"
        return "failed" if self.failures or any(self.outcomes) else "not run"

    @property
    def notes(self) -> list[str]:
        notes = [note for outcome in self.outcomes if outcome for note in outcome.notes]
        return list(dict.fromkeys([*self.failures, *notes]))

    def __str__(self) -> str:
        numbers = [x for x in (self.mean, self.spread) if x is not None]
        text = " ± ".join(columns.format_value(self.cell.metric, x) for x in numbers) or self.status
        if self.status == "partial":
            text += f" ({len(self.values)} of {len(self.outcomes)} seeds)"
        return f"{text} [{self.published}]" if self.published else text


@dataclasses.dataclass(frozen=True)
class Filled:
    """A table with what is known of each cell, row by row.

    Attributes:
        setting: The scale of the study, and anything that was changed for this run of it.
    """

    table: Table
    rows: Sequence[Sequence[Summary]]
    seeds: Sequence[int]
    setting: str

    @property
    def summaries(self) -> list[Summary]:
        return [summary for row in self.rows for summary in row]

    @property
    def units(self) -> str:
        used = dict.fromkeys(summary.cell.metric for summary in self.summaries)
        return ", ".join(map(columns.heading, used))

    @property
    def legend(self) -> str:
        """How to read the cells, and where they come from."""
        seeds = ", ".join(map(str, self.seeds))
        over = (
            f"mean ± standard deviation over seeds {seeds}" if self.seeds[1:] else f"seed {seeds}"
        )
        parts = [f"{self.units}: {over}.", self.setting]
        if self.table.published and any(summary.published for summary in self.summaries):
            parts.append(f"In brackets: {self.table.published.source}.")
        return " ".join(filter(None, parts))


def fill(cells: Sequence[Cell], folder: Path, seeds: Sequence[int], setting: str) -> list[Filled]:
    """Returns the tables of the cells, with whatever has been measured in `folder`."""
    names = {run.name for cell in cells for run, _ in cell.repeats}
    stored = {name: Outcomes.load(folder / name) for name in names}
    by_table: dict[str, list[Summary]] = {}
    for cell in cells:
        pairs = [(stored[run.name], request.key) for run, request in cell.repeats]
        paper = cell.table.published
        summary = Summary(
            cell,
            [outcomes.by_key.get(key) for outcomes, key in pairs],
            [x.failure for x, key in pairs if x.failure and not x.has(key)],
            paper.figure(cell.row, cell.column) if paper else None,
        )
        by_table.setdefault(cell.table.name, []).append(summary)
    filled = []
    for summaries in by_table.values():
        table = summaries[0].cell.table
        width = len(table.columns.lines)
        rows = [summaries[start : start + width] for start in range(0, len(summaries), width)]
        filled.append(Filled(table, rows, seeds, setting))
    return filled
