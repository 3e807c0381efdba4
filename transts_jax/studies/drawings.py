"""A filled table as a figure."""

import textwrap

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from transts_jax.report import plot_reliability, plot_transition
from transts_jax.report.accuracy_curves import Diagram
from transts_jax.report.table import format_value, heading, scale
from transts_jax.studies.axes import Line, labels_of
from transts_jax.studies.summary import Filled, Summary

_LETTERS_PER_INCH = 15


def _name(line: Line) -> str:
    return " ".join(labels_of(line))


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
        label = _name(row[0].cell.row)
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
        ax.set_title(f"{_name(summary.cell.row + summary.cell.column)}\n{value}", fontsize=9)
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
