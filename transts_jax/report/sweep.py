"""A sweep as a table and a figure: averaged over its repeats, with no setting marked as best."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter
from numpy.typing import NDArray

from transts_jax.report import table
from transts_jax.sweeps import SweepResult
from transts_jax.sweeps.batching import STATUS
from transts_jax.sweeps.sweeping import PUBLISHED

_AXIS_HEADINGS = {
    "noise_kind": "Noise",
    "noise_rate": "Noise rate",
    "percentile": "τ",
    "num_anchors": "Anchors",
}
_REPEATS = {"seed": "seeds", "bootstrap": "draws of the validation rows"}
_ALONG_THE_BOTTOM = ("percentile", "noise_rate", "num_anchors", "noise_kind")
_MOST_LINES_NAMED = 12


class SweepTable(NamedTuple):
    """A sweep's table, as text."""

    title: str
    headings: list[str]
    rows: list[list[str]]
    notes: list[str]


def _title(sweep: SweepResult) -> str:
    """Says what was fitted, in which mode, and where the matrix came from."""
    count = len(sweep["temperature"])
    fitted = f"The sweep fitted {count:,} temperature{'s' * (count > 1)}."
    if sweep.mode == PUBLISHED:
        stacked = ", with a network trained under each noise" if "noise_kind" in sweep else ""
        return f"{fitted} Published TransTS: the noise matrix comes from anchors{stacked}."
    source = sweep["transition"][0]
    matrix = "is the true one: an oracle" if source == "oracle" else f"is estimated by {source}"
    return (
        f"{fitted} Fresh corruption, not published TransTS: new noise is added to one model's "
        f"clean validation labels, and the noise matrix {matrix}."
    )


def setting_axes(sweep: SweepResult) -> list[str]:
    """Returns the axes that are not repeats of one setting."""
    return [axis for axis in sweep.axes if axis not in _REPEATS]


def _group_repeats(sweep: SweepResult) -> dict[tuple[Any, ...], list[int]]:
    """Returns the rows of each setting, by its values on `setting_axes`."""
    groups: dict[tuple[Any, ...], list[int]] = {}
    axes = setting_axes(sweep)
    for index, row in enumerate(sweep.rows()):
        groups.setdefault(tuple(row[axis] for axis in axes), []).append(index)
    return groups


def _measures(sweep: SweepResult) -> list[str]:
    """Returns the columns that hold outcomes, with the matrix error first as in the paper."""
    names = [name for name in sweep if name not in ("mode", "transition", *sweep.axes, *STATUS)]
    return sorted(names, key=lambda name: {"matrix_error": 0, "ece": 1}.get(name, 2))


def _label(axis: str, value: Any) -> str:
    """Returns a value of an axis as text."""
    if axis in ("noise_rate", "percentile"):
        return f"{value * (100 if axis == 'noise_rate' else 1):.7g}%"
    return str(value)


def _cell(name: str, values: NDArray[Any]) -> str:
    known = values[~np.isnan(values)]
    if not len(known):
        return ""
    mean = table.format_value(name, known.mean(), signed=name == "matrix_error")
    return mean if len(known) == 1 else f"{mean} ± {table.format_value(name, known.std(ddof=1))}"


def sweep_table(sweep: SweepResult, uncalibrated: Mapping[str, float]) -> SweepTable:
    """Lays a sweep out with a row for each setting, or as the paper's Table 8 if τ is alone."""
    axes, names = setting_axes(sweep), _measures(sweep)
    headings = [*(_AXIS_HEADINGS[axis] for axis in axes), *map(table.heading, names)]
    rows = [
        [*map(_label, axes, values), *(_cell(name, sweep[name][members]) for name in names)]
        for values, members in _group_repeats(sweep).items()
    ]
    if sweep.axes == ("percentile",):
        before = [table.format_value(name, uncalibrated.get(name)) for name in names]
        headings, *rows = map(list, zip(headings, ["Uncalibrated", *before], *rows, strict=True))
    return SweepTable(_title(sweep), headings, rows, _notes(sweep))


def _notes(sweep: SweepResult) -> list[str]:
    """Returns the warnings first, and then how to read the table."""
    troubles = {
        "ended at the lowest or highest temperature allowed": sweep["at_bound"],
        "did not converge": ~sweep["converged"],
    }
    notes = [
        f"{marked.sum()} of {len(marked)} fits {what}. sweep.csv says which."
        for what, marked in troubles.items()
        if marked.any()
    ]
    repeats = [what for axis, what in _REPEATS.items() if len(set(sweep.get(axis, ()))) > 1]
    if repeats:
        notes.append(f"Cells are the mean ± the standard deviation over {' and '.join(repeats)}.")
    if "percentile" in sweep:
        notes.append("τ is the percentile of a class's probability at which its anchors are taken.")
    if "matrix_error" in sweep:
        notes.append(
            "Matrix error is the estimated share of correct labels minus the true share, averaged "
            "over the classes."
        )
    return [*notes, "These figures use the test labels, so do not choose a setting by them."]


def print_sweep(sweep: SweepResult, uncalibrated: Mapping[str, float]) -> None:
    """Prints what was fitted, the table and its notes on standard output."""
    title, headings, rows, notes = sweep_table(sweep, uncalibrated)
    print(f"\n{title}")
    table.print_cells(headings, rows)
    print(*notes, sep="\n")


def _bottom_axis(sweep: SweepResult) -> str:
    present = [axis for axis in _ALONG_THE_BOTTOM if axis in sweep]
    if not present:
        raise ValueError(f"A sweep's figure needs one of the axes {', '.join(_ALONG_THE_BOTTOM)}.")
    return next((axis for axis in present if len(set(sweep[axis])) > 1), present[0])


def _lines(sweep: SweepResult, bottom: str) -> dict[str, dict[Any, list[int]]]:
    """Returns the rows behind each point of each line."""
    lines: dict[str, dict[Any, list[int]]] = {}
    for values, members in sorted(_group_repeats(sweep).items()):
        setting = dict(zip(setting_axes(sweep), values, strict=True))
        position = setting.pop(bottom)
        name = ", ".join(f"{_AXIS_HEADINGS[axis]} {_label(axis, x)}" for axis, x in setting.items())
        lines.setdefault(name, {})[position] = members
    return lines


def plot_sweep(sweep: SweepResult, *, ax: Axes | None = None) -> Axes:
    """Draws ECE and, dashed on a second scale, the matrix error against τ or the noise rate.

    Repeats are averaged. Without ECE it draws the last metric, or else the temperature.
    """
    ax = ax or Figure(figsize=(7, 4.2), layout="constrained").add_subplot()
    bottom, measure = _bottom_axis(sweep), "ece" if "ece" in sweep else _measures(sweep)[-1]
    right = ax.twinx() if "matrix_error" in sweep else None
    lines, handles = _lines(sweep, bottom), []
    for name, points in lines.items():
        means = [table.scale(measure) * np.mean(sweep[measure][rows]) for rows in points.values()]
        (line,) = ax.plot(list(points), means, "o-", markersize=4, label=name)
        handles.append(line)
        if right:
            errors = [np.mean(sweep["matrix_error"][rows]) for rows in points.values()]
            right.plot(list(points), errors, "--", color=line.get_color() if name else "#d1495b")
    ax.set(xlabel=_AXIS_HEADINGS[bottom], ylabel=f"{table.heading(measure)} (solid)")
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
