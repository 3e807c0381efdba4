"""Means with bands or error bars, in figures that are sized and saved for a paper."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from transts_jax.core.files import PathLike, replace_atomically

# For each line's name, the repeats at each of its positions. Positions are numbers or names.
Lines = Mapping[str, Mapping[Any, Sequence[float]]]

# Okabe and Ito's colours stay apart for colour-blind readers, and the markers do so in grey.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
MARKERS = "os^DvPX*"
_HATCHES = ("", "////", "....", "xxxx")
_PANEL_INCHES = 2.7, 2.2
_LEGEND_LETTERS_PER_INCH = 14


def draw_lines(ax: Axes, lines: Lines, order: Sequence[str] = ()) -> None:
    """Draws each line's means, in a band of one standard deviation over its repeats.

    Named positions have no order, so they get error bars in place of a line and a band.

    Args:
        ax: Where to draw.
        lines: What to draw. A repeat of NaN is left out.
        order: The names of the lines in all panels, so that each keeps its colour.
    """
    order = list(dict.fromkeys([*order, *lines]))
    positions = list(dict.fromkeys(x for points in lines.values() for x in points))
    are_named = any(isinstance(x, str) for x in positions)
    for name, points in lines.items():
        index = order.index(name)
        style = _style(index)
        at = list(points) if are_named else sorted(points)
        means, spreads = _means_and_spreads(points, at)
        if are_named:
            shift = 0.6 * offset(index, len(order))
            places = [positions.index(x) + shift for x in at]
            ax.errorbar(places, means, spreads, ls="none", elinewidth=1, label=name, **style)
        else:
            ax.plot(at, means, linewidth=1.3, label=name, **style)
            _draw_band(ax, np.array(at), means, spreads, style["color"])
    if are_named:
        names = [str(x) for x in positions]
        ax.set_xticks(range(len(names)), names, rotation=30, ha="right", parse_math=False)
        ax.set_xlim(-0.5, len(names) - 0.5)
    _tidy(ax)


def _draw_band(ax: Axes, at: Any, means: Any, spreads: Any, colour: str) -> None:
    ax.fill_between(at, means - spreads, means + spreads, color=colour, alpha=0.18, lw=0)
    # A point with no neighbour would have a band of no width.
    known = np.pad(np.isfinite(spreads), 1)
    if (alone := known[1:-1] & ~known[:-2] & ~known[2:]).any():
        ax.errorbar(at[alone], means[alone], spreads[alone], ls="none", color=colour, elinewidth=1)


def draw_bars(ax: Axes, lines: Lines, order: Sequence[str] = ()) -> None:
    """Draws a bar for each mean, with its standard deviation. The positions are numbers."""
    order = list(dict.fromkeys([*order, *lines]))
    for name, points in lines.items():
        index = order.index(name)
        means, spreads = _means_and_spreads(points, list(points))
        ax.bar(
            np.array(list(points)) + 0.8 * offset(index, len(order)),
            means,
            0.8 / len(order),
            yerr=spreads,
            label=name,
            color=_style(index)["color"],
            hatch=_HATCHES[index // len(COLOURS) % len(_HATCHES)],
            edgecolor="white",
            linewidth=0,
            error_kw={"elinewidth": 0.8, "ecolor": "0.3"},
        )
    _tidy(ax)


def draw_points(ax: Axes, lines: Lines, order: Sequence[str] = ()) -> None:
    """Like `draw_bars`, with points, and with the positions running down to leave names room."""
    order = list(dict.fromkeys([*order, *lines]))
    for name, points in lines.items():
        index = order.index(name)
        means, spreads = _means_and_spreads(points, list(points))
        places = np.array(list(points)) + 0.8 * offset(index, len(order))
        ax.errorbar(means, places, None, spreads, ls="none", lw=1, label=name, **_style(index))
    positions = sorted({x for points in lines.values() for x in points})
    for x in positions[::2]:
        ax.axhspan(x - 0.5, x + 0.5, color="0.95", lw=0, zorder=0)
    if positions:
        ax.set_ylim(positions[-1] + 0.5, positions[0] - 0.5)
    ax.grid(axis="x", color="0.85", lw=0.5)
    _tidy(ax)


def offset(index: int, count: int) -> float:
    """Where one of so many series stands within its position, between -0.5 and 0.5."""
    return (index + 0.5) / count - 0.5


def _style(index: int) -> dict[str, Any]:
    colour, marker = COLOURS[index % len(COLOURS)], MARKERS[index % len(MARKERS)]
    return {"color": colour, "marker": marker, "markersize": 3.5}


def _tidy(ax: Axes) -> None:
    ax.spines[["top", "right"]].set_visible(False)
    ax.tick_params(labelsize=8)


def _means_and_spreads(points: Mapping[Any, Sequence[float]], at: Sequence[Any]) -> Any:
    return np.array([_mean_and_spread(points[x]) for x in at]).reshape(-1, 2).T


def _mean_and_spread(repeats: Sequence[float]) -> tuple[float, float]:
    known = np.array([x for x in repeats if np.isfinite(x)], float)
    return (
        known.mean() if len(known) else np.nan,
        known.std(ddof=1) if len(known) > 1 else np.nan,
    )


def grid_of_panels(num_rows: int, num_columns: int, num_lines: int = 0) -> tuple[Figure, Any]:
    """Returns a figure and its axes, of shape (rows, columns). Each row shares one scale."""
    width, height = _PANEL_INCHES
    size = max(width * num_columns, 3.4), height * num_rows + 0.3 + 0.06 * num_lines
    figure = Figure(figsize=size, layout="constrained")
    return figure, figure.subplots(num_rows, num_columns, squeeze=False, sharey="row")


def name_axes(ax: Axes, bottom: str = "", side: str = "", title: str = "") -> None:
    """Labels a panel with plain text."""
    ax.set_xlabel(bottom, fontsize=9, parse_math=False)
    ax.set_ylabel(side, fontsize=9, parse_math=False)
    ax.set_title(title, fontsize=9, parse_math=False)


def add_legend(figure: Figure, title: str = "", *, beside: bool = False) -> None:
    """Names the lines of all the panels once: above them, or beside them in a wider figure."""
    drawn: list[Any] = [x for ax in figure.axes for x in (*ax.lines, *ax.containers)]
    handles = {x.get_label(): x for x in drawn}
    named = {str(name): x for name, x in handles.items() if name and not _is_unnamed(str(name))}
    if not named:
        return
    width, height = figure.get_size_inches()
    needed = (max(map(len, named)) + 8) / _LEGEND_LETTERS_PER_INCH
    if beside:
        figure.set_size_inches(width + needed, max(height, 0.6 + 0.18 * len(named)))
    legend = figure.legend(
        named.values(),
        # Matplotlib may drop a name that starts with an underscore, so the names are set below.
        ["name"] * len(named),
        title=title or None,
        loc="outside right center" if beside else "outside upper center",
        ncols=1 if beside else max(1, min(len(named), int(width / needed))),
        frameon=False,
        fontsize=8,
        title_fontsize=8,
    )
    for text, name in zip(legend.get_texts(), named, strict=True):
        text.set(text=name, parse_math=False)
    legend.get_title().set_parse_math(False)


def _is_unnamed(label: str) -> bool:
    """Whether Matplotlib made the label up."""
    return label.startswith(("_child", "_nolegend_", "_container"))


def save_figure(figure: Figure, path: PathLike) -> None:
    """Saves atomically, in the format of the suffix, such as ".pdf" or ".png"."""
    suffix = Path(path).suffix.lower()[1:]
    if suffix not in (known := figure.canvas.get_supported_filetypes()):
        raise ValueError(f"{path} must end in the name of a format: one of {', '.join(known)}.")
    # Without its date, a PDF changes only when its figure does.
    metadata = {"CreationDate": None} if suffix == "pdf" else None
    # Publishers refuse Type 3 fonts, which are Matplotlib's default.
    with mpl.rc_context({"pdf.fonttype": 42, "ps.fonttype": 42}), replace_atomically(path) as file:
        figure.savefig(file, format=suffix, dpi=200, metadata=metadata)
