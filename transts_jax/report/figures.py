"""Figures. Each function draws on the given axes, or on new ones, and returns them."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter
from numpy.typing import ArrayLike

from transts_jax.metrics import Reliability

_BLUE, _RED, _GREY = "#2f6db3", "#d1495b", "#555555"
_MOST_CLASSES_NAMED = 30
_MOST_CLASSES_ANNOTATED = 12
_LONGEST_NAME = 20


def _axes(ax: Axes | None, size: tuple[float, float]) -> Axes:
    return ax or Figure(figsize=size, layout="constrained").add_subplot()


def plot_reliability(diagram: Reliability, *, ax: Axes | None = None) -> Axes:
    """Draws accuracy against confidence, with the share of rows in each bin along the bottom."""
    ax = _axes(ax, (3.4, 3.4))
    share, confidence, accuracy = map(np.asarray, diagram)
    width, filled = 1 / len(share), share > 0
    centres = (np.arange(len(share)) + 0.5) * width
    confidence, accuracy = confidence[filled], accuracy[filled]
    ax.bar(centres, share, 0.9 * width, color="#d5dae1", label="Share of rows")
    ax.plot([0, 1], [0, 1], "--", color=_GREY, linewidth=1, label="Calibrated")
    ax.vlines(confidence, confidence, accuracy, color=_RED, linewidth=1.5, label="Gap")
    ax.plot(confidence, accuracy, "o-", color=_BLUE, markersize=4, label="Accuracy", clip_on=False)
    ax.set(xlim=(0, 1), ylim=(0, 1), xlabel="Top-label confidence", ylabel="Accuracy", aspect=1)
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def plot_transition(
    transition: ArrayLike, class_names: Sequence[str] | None = None, *, ax: Axes | None = None
) -> Axes:
    """Draws the matrix, with true classes in rows and entries in percent."""
    ax = _axes(ax, (5.2, 4.6))
    percent = 100 * np.asarray(transition)
    num_classes = len(percent)
    # Without the root, noise spread over many classes would be too faint to see.
    norm = PowerNorm(0.5, vmin=0, vmax=100)
    image = ax.imshow(percent, cmap="Blues", norm=norm, interpolation="none")
    ax.set(xlabel="Observed label", ylabel="True class")
    if num_classes <= _MOST_CLASSES_NAMED:
        names = [_shorten(name) for name in class_names or map(str, range(num_classes))]
        ax.set_xticks(range(num_classes), names, rotation=90, parse_math=False, fontsize=8)
        ax.set_yticks(range(num_classes), names, parse_math=False, fontsize=8)
    if num_classes > _MOST_CLASSES_ANNOTATED:
        ax.figure.colorbar(image, ax=ax, label="% of the true class")
        return ax
    for (row, column), value in np.ndenumerate(percent):
        colour = "white" if value > 35 else "black"
        ax.text(column, row, f"{value:.0f}", ha="center", va="center", color=colour, fontsize=8)
    return ax


def _shorten(name: str) -> str:
    printable = "".join(letter if letter.isprintable() else " " for letter in name)
    return printable if len(name) <= _LONGEST_NAME else printable[: _LONGEST_NAME - 1] + "…"
