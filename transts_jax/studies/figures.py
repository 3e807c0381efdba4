"""A study's table as a figure. Labels stay literal text."""

import textwrap
from collections.abc import Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from transts_jax.comparison.curves import Diagram
from transts_jax.report import plot_reliability, plot_transition
from transts_jax.studies.ranking import method_axes
from transts_jax.studies.study import Line, labels_of, title_of
from transts_jax.studies.summaries import Filled, Summary
from transts_jax.typesetting import figures
from transts_jax.typesetting.quantities import format_value, heading, scale

_LETTERS_PER_INCH = 15
_CHARTS = {"bars": figures.draw_bars, "lines": figures.draw_lines, "points": figures.draw_points}


def draw(filled: Filled, *, titled: bool = True) -> Figure:
    """Draws the table as its `draw` says, with its setting. A paper's caption replaces a title."""
    with mpl.rc_context({"text.parse_math": False}):
        figure = _chart(filled) if filled.table.draw in _CHARTS else _panels(filled)
        width = int(_LETTERS_PER_INCH * figure.get_figwidth())
        if titled:
            figure.set_figheight(figure.get_figheight() + 0.4)
            figure.suptitle(textwrap.fill(filled.table.title, int(0.8 * width)), fontsize=10)
        if filled.setting:
            figure.supxlabel(textwrap.fill(filled.setting, width), fontsize=8)
    return figure


class _Layout:
    """Which series each cell belongs to, and at which position it stands."""

    def __init__(self, filled: Filled) -> None:
        table = filled.table
        self.runs_down = table.draw == "points"
        self._series_axes = (self.runs_down and method_axes(table)) or table.rows.names
        self.series = list(dict.fromkeys(map(self.series_of, filled.summaries)))
        lines = [self._choices(summary, in_series=False) for summary in filled.summaries]
        self.positions = list(dict.fromkeys(map(labels_of, lines)))
        self.name = ", ".join(choice.name for choice in lines[0])

    def _choices(self, summary: Summary, *, in_series: bool) -> Line:
        # The metric has a panel of its own, which names it.
        choices = (x for x in summary.cell.row + summary.cell.column if not x.is_metric)
        return tuple(x for x in choices if (x.name in self._series_axes) == in_series)

    def series_of(self, summary: Summary) -> str:
        return title_of(self._choices(summary, in_series=True))

    def position_of(self, summary: Summary) -> int:
        return self.positions.index(labels_of(self._choices(summary, in_series=False)))


def _chart(filled: Filled) -> Figure:
    """A panel for each metric, so that an axis shows one quantity."""
    layout, used = _Layout(filled), filled.metrics
    count, series = len(layout.positions), len(layout.series)
    if layout.runs_down:
        longest = max(len(" ".join(labels)) for labels in layout.positions)
        width = 0.6 + longest / _LETTERS_PER_INCH + max(2.6 * len(used), 4.0)
        size, shape = (width, 0.8 + count * max(0.06 * series, 0.25)), (1, len(used))
    else:
        size, shape = (max(5.0, 1 + 0.7 * count), 0.5 + 2.4 * len(used)), (len(used), 1)
    figure = Figure(figsize=size, layout="constrained")
    panels = figure.subplots(*shape, squeeze=False, sharey=layout.runs_down).ravel()
    for ax, metric in zip(panels, used, strict=True):
        _draw_metric(ax, [x for x in filled.summaries if x.cell.metric == metric], layout)
    # Above the panels, it would cover the title.
    figures.add_legend(figure, beside=True)
    return figure


def _draw_metric(ax: Axes, summaries: Sequence[Summary], layout: _Layout) -> None:
    metric, drawing = summaries[0].cell.metric, summaries[0].cell.table.draw
    lines: dict[str, dict[int, list[float]]] = {}
    for summary in summaries:
        name, position = layout.series_of(summary), layout.position_of(summary)
        lines.setdefault(name, {})[position] = [scale(metric) * x for x in summary.values]
        if summary.status != "done":
            shift = 0.8 * figures.offset(layout.series.index(name), len(layout.series))
            _mark(ax, position + shift, summary.status, layout)
    _CHARTS[str(drawing)](ax, lines, layout.series)
    places = range(len(layout.positions))
    if layout.runs_down:
        ax.set_yticks(places, [" ".join(labels) for labels in layout.positions])
        figures.name_axes(ax, heading(metric), layout.name)
        ax.label_outer()
    else:
        ax.set_xticks(places, ["\n".join(labels) for labels in layout.positions])
        ax.set_xlim(-0.5, len(places) - 0.5)
        figures.name_axes(ax, layout.name, heading(metric))
        longest = max((len(x) for labels in layout.positions for x in labels), default=0)
        if longest * len(places) > _LETTERS_PER_INCH * max(4.2, 0.7 * len(places)):
            for label in ax.get_xticklabels():
                label.set(rotation=30, ha="right", rotation_mode="anchor")


def _mark(ax: Axes, place: float, status: str, layout: _Layout) -> None:
    style: dict[str, Any] = {"size": 6, "color": "0.3"}
    if layout.runs_down:
        at_side = ax.get_yaxis_transform()
        ax.text(0.99, place, status, transform=at_side, ha="right", va="center", **style)
    else:
        at_foot = ax.get_xaxis_transform()
        ax.text(place, 0.02, status, transform=at_foot, rotation=90, ha="center", **style)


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
