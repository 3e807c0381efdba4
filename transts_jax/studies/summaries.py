"""What is known of each cell of a table, gathered over its seeds."""

import dataclasses
import statistics
from collections.abc import Sequence
from pathlib import Path

from transts_jax.studies.outcomes import Outcome, Outcomes
from transts_jax.studies.plan import Cell
from transts_jax.studies.study import Table
from transts_jax.typesetting.quantities import format_value, heading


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
        text = " ± ".join(format_value(self.cell.metric, x) for x in numbers) or self.status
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
    setting: str

    @property
    def summaries(self) -> list[Summary]:
        return [summary for row in self.rows for summary in row]

    @property
    def metrics(self) -> list[str]:
        return list(dict.fromkeys(summary.cell.metric for summary in self.summaries))

    @property
    def seeds(self) -> list[int]:
        """Those of any cell. A scores file that is not pooled has none."""
        seeds = (seed for summary in self.summaries for seed in summary.cell.seeds)
        return list(dict.fromkeys(seed for seed in seeds if seed is not None))

    @property
    def contents(self) -> str:
        """What the numbers are."""
        units, seeds = ", ".join(map(heading, self.metrics)), ", ".join(map(str, self.seeds))
        counts = sorted({len(summary.outcomes) for summary in self.summaries})
        is_uniform = all(list(summary.cell.seeds) == self.seeds for summary in self.summaries)
        if counts == [1]:
            return f"{units}: {f'seed {seeds}' if is_uniform else 'a single run in each cell'}."
        if is_uniform:
            return f"{units}: mean ± standard deviation over seeds {seeds}."
        number = f"{counts[0]} to {counts[-1]}" if counts[1:] else counts[0]
        return f"{units}: mean ± standard deviation over each cell's {number} seeds."

    @property
    def evidence(self) -> str:
        """Names the scores files on which the metrics are only estimates, if there are any."""
        names = dict.fromkeys(
            choice.label
            for cell in (summary.cell for summary in self.summaries)
            if any(run.file and run.file.test_labels_noisy for run, _ in cell.repeats)
            for choice in cell.row + cell.column
            if "scores" in choice.settings
        )
        if not names:
            return ""
        return f"Estimated from noisy test labels, with a correction: {', '.join(names)}."

    @property
    def credit(self) -> str:
        """Where the published figures come from, if it shows any."""
        if self.table.published and any(summary.published for summary in self.summaries):
            return f"In brackets: {self.table.published.source}."
        return ""

    @property
    def legend(self) -> str:
        return " ".join(filter(None, [self.contents, self.evidence, self.setting, self.credit]))


def fill(cells: Sequence[Cell], folder: Path, setting: str) -> list[Filled]:
    """Returns the tables of the cells, with whatever has been measured in `folder`."""
    places = {run.name: run.folder_in(folder) for cell in cells for run, _ in cell.repeats}
    stored = {name: Outcomes.load(place) for name, place in places.items()}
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
        filled.append(Filled(table, rows, setting))
    return filled
