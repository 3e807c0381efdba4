"""A sweep as lines with bands: one quantity to a panel."""

from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from transts_jax.core.files import PathLike
from transts_jax.core.names import check_choice
from transts_jax.sweeps import layout
from transts_jax.sweeps.layout import Groups, Table
from transts_jax.typesetting import figures
from transts_jax.typesetting.quantities import heading, scale

_MOST_NAMES_ABOVE = 4
_ALONG_THE_BOTTOM = ("percentile", "noise_rate", "val_size", "num_anchors")
_LEAST_RATIO_FOR_LOG, _MOST_TICKS = 20, 6


def bottom_axis(sweep: Table, along: str | None = None) -> str:
    """The user's choice, or else the first axis that varies, with those of numbers first."""
    axes = [*layout.setting_axes(sweep), *["method"] * ("method" in sweep)]
    if not axes:
        raise ValueError(
            "A sweep's figure needs an axis, such as method, percentile or noise_rate."
        )
    if along is not None:
        check_choice("axis for the bottom", along, axes)
        return along
    order = [*_ALONG_THE_BOTTOM, *(x for x in axes if x not in ("noise_kind", "method")), *axes]
    present = [axis for axis in order if axis in axes]
    return next((axis for axis in present if len(set(sweep[axis]) - {None}) > 1), present[0])


def _lines(sweep: Table, name: str, bottom: str, panels: str | None) -> dict[Any, Any]:
    """For each value of the axis `panels`, the lines that `draw_lines` takes."""
    groups, found = Groups.of(sweep), dict[Any, Any]()
    varying = [axis for axis in groups.axes if len(set(sweep[axis]) - {None}) > 1]
    for setting, fits in groups.fits.items():
        for method, rows in fits.items():
            values = dict(zip(groups.axes, setting, strict=True)) | {"method": method}
            # A method that lacks an option has one line, and not one for each value.
            own = [
                x for x in varying if x not in (bottom, panels) and sweep[x][rows[0]] is not None
            ]
            parts = [f"{layout.axis_heading(x)} {layout.label(x, values[x])}" for x in own]
            line = ", ".join(filter(None, [method * (bottom != "method"), *parts]))
            position = values[bottom]
            position = position if type(position) in (int, float) else str(position)
            points = found.setdefault(values.get(panels or ""), {}).setdefault(line, {})
            points[position] = scale(name) * sweep[name][rows]
    return found


def _draw(ax: Axes, lines: Any, bottom: str, order: Sequence[str]) -> None:
    figures.draw_lines(ax, lines, order)
    numbers = [x for points in lines.values() for x in points if not isinstance(x, str)]
    if bottom == "noise_rate":
        ax.xaxis.set_major_formatter(lambda rate, _: layout.label(bottom, rate))
        if len(set(numbers)) <= _MOST_TICKS:
            ax.set_xticks(sorted(set(numbers)))
    elif numbers and 0 < _LEAST_RATIO_FOR_LOG * min(numbers) <= max(numbers):
        ax.set_xscale("log")


def draw_on(ax: Axes, sweep: Table, metric: str | None) -> None:
    """Draws one quantity, with every line in one panel."""
    (name,), bottom = layout.chosen_measures(sweep, metric), bottom_axis(sweep)
    lines = _lines(sweep, name, bottom, None)[None]
    _draw(ax, lines, bottom, ())
    figures.name_axes(ax, layout.axis_heading(bottom), heading(name))


def draw_panels(
    sweep: Table, metrics: str | Sequence[str] | None, along: str | None, path: PathLike | None
) -> Figure:
    """A row of panels for each metric, and a column for each kind of noise."""
    names, bottom = layout.chosen_measures(sweep, metrics), bottom_axis(sweep, along)
    panels = "noise_kind" if "noise_kind" in sweep and bottom != "noise_kind" else None
    rows = [_lines(sweep, name, bottom, panels) for name in names]
    order = list(dict.fromkeys(line for lines in rows[0].values() for line in lines))
    figure, axes = figures.grid_of_panels(len(names), len(rows[0]))
    for i, (name, row) in enumerate(zip(names, rows, strict=True)):
        for j, (kind, lines) in enumerate(row.items()):
            _draw(axes[i, j], lines, bottom, order)
            foot = layout.axis_heading(bottom) * (i == len(names) - 1)
            figures.name_axes(axes[i, j], foot, heading(name) * (j == 0), (kind or "") * (i == 0))
    figures.add_legend(figure, beside=len(order) > _MOST_NAMES_ABOVE)
    if path is not None:
        figures.save_figure(figure, path)
    return figure
