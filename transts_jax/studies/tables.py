"""A study's tables: each cell gathered over its seeds, and written as text or as a figure.

Labels stay literal text in every format.
"""

import csv
import dataclasses
import io
import re
import statistics
import textwrap
from collections.abc import Sequence
from pathlib import Path

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from transts_jax.comparison.curves import Diagram
from transts_jax.core.files import replace_atomically, write_text
from transts_jax.inputs.text_files import guard_formula
from transts_jax.report import plot_reliability, plot_transition
from transts_jax.report.table import format_value, heading, scale
from transts_jax.studies.outcomes import Outcome, Outcomes
from transts_jax.studies.plan import Cell
from transts_jax.studies.study import Table, labels_of, title_of

_LETTERS_PER_INCH = 15
_LATEX = {
    **{sign: f"\\{sign}" for sign in "&%$#_{}"},
    **{sign: f"{{{sign}}}" for sign in "[]*"},
    **{sign: f"${sign}$" for sign in "<>|"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "±": r"$\pm$",
    "×": r"$\times$",
    "τ": r"$\tau$",
}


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
    seeds: Sequence[int]
    setting: str

    @property
    def summaries(self) -> list[Summary]:
        return [summary for row in self.rows for summary in row]

    @property
    def units(self) -> str:
        used = dict.fromkeys(summary.cell.metric for summary in self.summaries)
        return ", ".join(map(heading, used))

    @property
    def contents(self) -> str:
        """What the numbers are."""
        seeds = ", ".join(map(str, self.seeds))
        if self.seeds[1:]:
            return f"{self.units}: mean ± standard deviation over seeds {seeds}."
        return f"{self.units}: seed {seeds}."

    @property
    def credit(self) -> str:
        """Where the published figures come from, if it shows any."""
        if self.table.published and any(summary.published for summary in self.summaries):
            return f"In brackets: {self.table.published.source}."
        return ""

    @property
    def legend(self) -> str:
        return " ".join(filter(None, [self.contents, self.setting, self.credit]))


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


def write(filled: Filled, folder: Path) -> None:
    """Writes the table as CSV, Markdown and LaTeX, and as a PNG if it has a figure."""
    for suffix, render in {"csv": to_csv, "md": to_markdown, "tex": to_latex}.items():
        write_text(folder / f"{filled.table.name}.{suffix}", render(filled))
    if filled.table.draw:
        with replace_atomically(folder / f"{filled.table.name}.png") as file:
            draw(filled).savefig(file, format="png", dpi=130)


def grid(filled: Filled) -> list[list[str]]:
    """The headings and then each row, as people read them."""
    table = filled.table
    headings = [*table.rows.names, *map(title_of, table.columns.lines)]
    return [headings, *([*labels_of(row[0].cell.row), *map(str, row)] for row in filled.rows)]


def to_csv(filled: Filled) -> str:
    """A line for each cell, with metrics as fractions."""
    table, text = filled.table, io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    names = [name for name in (*table.rows.names, *table.columns.names) if name != "metric"]
    seeds = [f"seed_{seed}" for seed in filled.seeds]
    numbers = ["mean", "std", *seeds, "published"]
    writer.writerow(
        map(guard_formula, [*names, "metric", "status", *numbers, "source", "setting", "notes"])
    )
    for summary in filled.summaries:
        metric, printed = summary.cell.metric, summary.published
        published = float(printed) / scale(metric) if printed else None
        figures = [summary.mean, summary.spread, *summary.by_seed, published]
        cells = [
            *(summary.cell.labels[name] for name in names),
            metric,
            summary.status,
            *("" if figure is None else f"{figure:.6g}" for figure in figures),
            table.published.source if table.published and printed else "",
            filled.setting,
            " ".join(summary.notes),
        ]
        writer.writerow(map(guard_formula, cells))
    return text.getvalue()


def _markdown(text: str) -> str:
    plain = " ".join(text.split()).replace("&", "&amp;").replace("<", "&lt;")
    return re.sub(r"[\\|*`]|\[(?![-+\d.]+\](?!\())|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", plain)


def to_markdown(filled: Filled) -> str:
    """A caption, a pipe table and its legend."""
    headings, *rows = (f"| {' | '.join(map(_markdown, row))} |" for row in grid(filled))
    rule = "|---" * len(filled.table.rows.names) + "|--:" * len(filled.table.columns.lines) + "|"
    caption = f"**{_markdown(filled.table.title)}**"
    return "\n".join([caption, "", headings, rule, *rows, "", _markdown(filled.legend), ""])


def _latex(text: str) -> str:
    return "".join(_LATEX.get(letter, letter) for letter in " ".join(text.split()))


def to_latex(filled: Filled) -> str:
    """A `table` environment, for the package booktabs."""
    table = filled.table
    headings, *rows = (" & ".join(map(_latex, row)) + r" \\" for row in grid(filled))
    alignment = "l" * len(table.rows.names) + "r" * len(table.columns.lines)
    lines = [
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{_latex(table.title.rstrip('.'))}. {_latex(filled.legend)}}}",
        rf"\label{{tab:{table.name}}}",
        rf"\begin{{tabular}}{{{alignment}}}",
        r"\toprule",
        headings,
        r"\midrule",
        *rows,
        r"\bottomrule",
        r"\end{tabular}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def draw(filled: Filled) -> Figure:
    """Draws the table as its `draw` says, with its title and setting."""
    with mpl.rc_context({"text.parse_math": False}):
        figure = _chart(filled) if filled.table.draw in ("bars", "lines") else _panels(filled)
        width = int(_LETTERS_PER_INCH * figure.get_figwidth())
        figure.suptitle(textwrap.fill(filled.table.title, int(0.7 * width)))
        figure.supxlabel(textwrap.fill(filled.setting, width), fontsize=8)
    return figure


def _chart(filled: Filled) -> Figure:
    """A series for each row, along the columns."""
    columns, count = filled.table.columns, len(filled.rows)
    size = max(7.0, 2 + 0.7 * len(columns.lines)), 4.2
    figure = Figure(figsize=size, layout="constrained")
    ax, places = figure.add_subplot(), np.arange(len(columns.lines))
    for number, row in enumerate(filled.rows):
        scales = np.array([scale(summary.cell.metric) for summary in row])
        means, spreads = np.array([(x.mean, x.spread) for x in row], float).T * scales
        label = title_of(row[0].cell.row)
        shifted = places + 0.8 * ((number + 0.5) / count - 0.5)
        for place, summary in zip(shifted, row, strict=True):
            if summary.status != "done":
                _mark(ax, place, summary.status)
        if filled.table.draw == "lines":
            ax.errorbar(places, means, spreads, marker="o", markersize=4, capsize=2, label=label)
        else:
            ax.bar(shifted, means, 0.8 / count, yerr=spreads, label=label)
    ax.set_xticks(places, ["\n".join(labels_of(line)) for line in columns.lines], fontsize=8)
    ax.set(xlim=(-0.5, len(places) - 0.5), xlabel=", ".join(columns.names), ylabel=filled.units)
    ax.spines[["top", "right"]].set_visible(False)
    ax.legend(fontsize=8, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    return figure


def _mark(ax: Axes, place: float, status: str) -> None:
    at_foot = ax.get_xaxis_transform()
    ax.text(place, 0.02, status, transform=at_foot, rotation=90, ha="center", va="bottom", size=7)


def _panels(filled: Filled) -> Figure:
    shape = len(filled.rows), len(filled.rows[0])
    side = 2.9 if filled.table.draw == "reliability" else 4.8
    figure = Figure(figsize=(side * shape[1], side * shape[0] + 0.9), layout="constrained")
    for ax, summary in zip(
        figure.subplots(*shape, squeeze=False).flat, filled.summaries, strict=True
    ):
        value = _panel(ax, summary)
        ax.set_title(f"{title_of(summary.cell.row + summary.cell.column)}\n{value}", fontsize=9)
    return figure


def _panel(ax: Axes, summary: Summary) -> str:
    """Draws the first seed, and returns its figure in words."""
    first, metric = summary.outcomes[0], summary.cell.metric
    if first and first.reliability and summary.cell.table.draw == "reliability":
        plot_reliability(Diagram(*np.array(first.reliability)), ax=ax)
    elif first and first.transition and summary.cell.table.draw == "transition":
        plot_transition(first.transition, ax=ax)
    else:
        ax.set_axis_off()
        return "nothing to draw" if summary.values else summary.status
    return f"{heading(metric)} {format_value(metric, first.values.get(metric))}"
