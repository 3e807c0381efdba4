"""The figure of a sweep."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from transts_jax.report import table
from transts_jax.report.sweep import AXIS_HEADINGS, group_repeats, label, measures, setting_axes
from transts_jax.sweeps import SweepResult

_ALONG_THE_BOTTOM = ("percentile", "noise_rate", "num_anchors", "noise_kind")
_MOST_LINES_NAMED = 12


def _bottom_axis(sweep: SweepResult) -> str:
    present = [axis for axis in _ALONG_THE_BOTTOM if axis in sweep]
    if not present:
        raise ValueError(f"A sweep's figure needs one of the axes {', '.join(_ALONG_THE_BOTTOM)}.")
    return next((axis for axis in present if len(set(sweep[axis])) > 1), present[0])


def _lines(sweep: SweepResult, bottom: str) -> dict[str, dict[Any, list[int]]]:
    """Returns the rows behind each point of each line."""
    lines: dict[str, dict[Any, list[int]]] = {}
    for values, members in sorted(group_repeats(sweep).items()):
        setting = dict(zip(setting_axes(sweep), values, strict=True))
        position = setting.pop(bottom)
        name = ", ".join(f"{AXIS_HEADINGS[axis]} {label(axis, x)}" for axis, x in setting.items())
        lines.setdefault(name, {})[position] = members
    return lines


def plot_sweep(sweep: SweepResult, *, ax: Axes | None = None) -> Axes:
    """Draws ECE and, dashed on a second scale, the matrix error against τ or the noise rate.

    Repeats are averaged. Without ECE it draws the last metric, or else the temperature.
    """
    ax = ax or Figure(figsize=(7, 4.2), layout="constrained").add_subplot()
    bottom, measure = _bottom_axis(sweep), "ece" if "ece" in sweep else measures(sweep)[-1]
    right = ax.twinx() if "matrix_error" in sweep else None
    lines, handles = _lines(sweep, bottom), []
    for name, points in lines.items():
        means = [table.scale(measure) * np.mean(sweep[measure][rows]) for rows in points.values()]
        (line,) = ax.plot(list(points), means, "o-", markersize=4, label=name)
        handles.append(line)
        if right:
            errors = [np.mean(sweep["matrix_error"][rows]) for rows in points.values()]
            right.plot(list(points), errors, "--", color=line.get_color() if name else "#d1495b")
    ax.set(xlabel=AXIS_HEADINGS[bottom], ylabel=f"{table.heading(measure)} (solid)")
    ax.set_ylim(bottom=0)
    if right:
        right.axhline(0, color="#d5dae1", linewidth=1, zorder=0)
        right.set_ylabel("Matrix error (dashed)")
    if bottom == "noise_rate":
        ax.xaxis.set_major_formatter(PercentFormatter(1))
    texts = ax.get_xticklabels() if bottom == "noise_kind" else []
    if 1 < len(lines) <= _MOST_LINES_NAMED:
        legend = ax.legend(
            handles=handles, loc="lower left", bbox_to_anchor=(0, 1), ncols=2, frameon=False
        )
        texts += legend.get_texts()
    for text in texts:
        text.set_parse_math(False)
    return ax
