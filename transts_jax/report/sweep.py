"""A sweep in a report: averaged over its repeats, with no setting marked as best."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from transts_jax.report import table
from transts_jax.sweeps import SweepResult, figure, layout
from transts_jax.typesetting.quantities import format_value, heading

_MOST_LINES_NAMED = 12


class SweepTable(NamedTuple):
    """A sweep's table, as text."""

    title: str
    headings: list[str]
    rows: list[list[str]]
    notes: list[str]


def sweep_table(sweep: SweepResult, uncalibrated: Mapping[str, float]) -> SweepTable:
    """Lays a sweep out with a row for each setting, or as the paper's Table 8 if τ is alone."""
    groups, names, has_methods = layout.Groups.of(sweep), layout.measures(sweep), "method" in sweep
    axes = [*["method"] * has_methods, *groups.axes]
    headings = [*map(layout.axis_heading, axes), *map(heading, names)]
    rows = [
        [
            *[method] * has_methods,
            *groups.labels(setting),
            *(layout.cell(name, sweep[name][members]) for name in names),
        ]
        for setting, fits in groups.fits.items()
        for method, members in fits.items()
    ]
    if sweep.axes == ("percentile",):
        before = [format_value(name, uncalibrated.get(name)) for name in names]
        headings, *rows = map(list, zip(headings, ["Uncalibrated", *before], *rows, strict=True))
    count, what = len(sweep["temperature"]), "calibrator" if has_methods else "temperature"
    title = f"The sweep fitted {count:,} {what}{'s' * (count > 1)}. {layout.description(sweep)}"
    return SweepTable(title, headings, rows, _notes(sweep))


def _notes(sweep: SweepResult) -> list[str]:
    notes = layout.caveats(sweep)
    if "percentile" in sweep:
        notes.append("τ is the percentile of a class's probability at which its anchors are taken.")
    if "matrix_error" in sweep:
        notes.append(
            "Matrix error is the estimated share of correct labels minus the true share, averaged "
            "over the classes."
        )
    return [
        *notes,
        "sweep.csv has every fit.",
        "These figures use the test labels, so do not choose a setting by them.",
    ]


def print_sweep(sweep: SweepResult, uncalibrated: Mapping[str, float]) -> None:
    """Prints what was fitted, the table and its notes on standard output."""
    title, headings, rows, notes = sweep_table(sweep, uncalibrated)
    print(f"\n{title}")
    table.print_cells(headings, rows)
    print(*notes, sep="\n")


def can_be_drawn(sweep: SweepResult) -> bool:
    """Whether it has an axis besides its repeats, and an outcome."""
    return bool(("method" in sweep or layout.setting_axes(sweep)) and layout.measures(sweep))


def main_measures(sweep: SweepResult) -> list[str]:
    """What a report draws: ECE or its stand-in, and the matrix error if it is known."""
    names = layout.chosen_measures(sweep, None)
    return list(dict.fromkeys([*names, *["matrix_error"] * ("matrix_error" in sweep)]))


def write_sweep(sweep: SweepResult, folder: Path) -> list[Path]:
    """Writes every fit as CSV, and the table and the figure for a paper. Returns the files."""
    files = [folder / f"sweep.{suffix}" for suffix in ("csv", "tex", "pdf")]
    sweep.to_csv(files[0])
    sweep.to_latex(files[1])
    if not can_be_drawn(sweep):
        return files[:2]
    sweep.to_figure(files[2], metrics=main_measures(sweep))
    return files


def plot_sweep(sweep: SweepResult, *, ax: Axes | None = None, metric: str | None = None) -> Axes:
    """Draws one metric in one panel, with a band of one standard deviation over the repeats.

    None draws ECE, or else the last metric. `SweepResult.to_figure` draws several panels.
    """
    ax = ax or Figure(figsize=(7, 4.2), layout="constrained").add_subplot()
    figure.draw_on(ax, sweep, metric)
    handles, names = ax.get_legend_handles_labels()
    if 1 < len(names) <= _MOST_LINES_NAMED:
        legend = ax.legend(
            handles, names, loc="lower left", bbox_to_anchor=(0, 1), ncols=2, frameon=False
        )
        for text in legend.get_texts():
            text.set_parse_math(False)
    return ax
