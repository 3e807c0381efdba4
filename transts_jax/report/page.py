"""The report: one HTML file that needs no network and runs no script."""

import base64
import io
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import jinja2
import matplotlib
import numpy as np
from matplotlib.axes import Axes

from transts_jax.api import Calibrator
from transts_jax.core.files import PathLike, write_text
from transts_jax.report import figures, table
from transts_jax.report.result import Result
from transts_jax.report.sweep import setting_axes, sweep_table
from transts_jax.report.sweep_figure import plot_sweep
from transts_jax.scores import Scores
from transts_jax.sweeps import SweepResult


class _Picture(NamedTuple):
    caption: str
    source: str


def _picture(caption: str, ax: Axes) -> _Picture:
    svg = io.BytesIO()
    figure: Any = ax.figure
    # The browser draws the text, so any script works whatever glyphs Matplotlib's font lacks.
    settings = matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "transts"})
    with settings, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    return _Picture(
        caption, "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
    )


def _diagrams(results: Sequence[Result]) -> list[_Picture]:
    pictures: list[_Picture] = []
    for result in results:
        if result.reliability is not None:
            ax = figures.plot_reliability(result.reliability)
            if not pictures:
                # The curve keeps to one side of the diagonal, which leaves the other corner free.
                share, confidence, accuracy = result.reliability
                above = np.nansum(share * (accuracy - confidence)) > 0
                ax.legend(loc="lower right" if above else "upper left", fontsize=8)
            pictures.append(_picture(f"{result.method}: ECE {result.metrics['ece']:.2%}", ax))
    return pictures


def _matrices(results: Sequence[Result], scores: Scores) -> list[_Picture]:
    matrices: dict[str, Any] = {}
    for result in results:
        matrix = result.calibrator.transition if result.calibrator else None
        shown = [scores.true_transition, *matrices.values()]
        if matrix is not None and not any(x is not None and np.allclose(x, matrix) for x in shown):
            matrices[f"Estimated for {result.method}"] = matrix
    matrices["True, known only in a simulation"] = scores.true_transition
    return [
        _picture(
            f"{name}: on average {1 - np.diag(matrix).mean():.1%} of a class is mislabelled",
            figures.plot_transition(matrix, scores.class_names),
        )
        for name, matrix in matrices.items()
        if matrix is not None
    ]


def _sweep_pictures(sweep: SweepResult | None) -> list[_Picture]:
    if sweep is None or not setting_axes(sweep):
        return []
    return [_picture(f"The sweep, in the mode {sweep.mode}", plot_sweep(sweep))]


def write_page(
    results: Sequence[Result],
    scores: Scores,
    title: str,
    path: PathLike,
    sweep: SweepResult | None = None,
    noise: Calibrator | None = None,
) -> None:
    """Writes the table, any sweep, a reliability diagram for each method, and the matrices."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = environment.get_template("report.html").render(
        title=title,
        scores=scores,
        caveat=noise and table.noise_caveat(noise),
        findings=[
            x.calibrator.diagnostics["summary"]
            for x in results
            if x.method == "auto" and x.calibrator
        ],
        headings=table.HEADINGS,
        rows=[table.display_cells(result) for result in results],
        notes=table.grouped_notes(results),
        sweep=sweep and sweep_table(sweep, results[0].metrics),
        sweep_pictures=_sweep_pictures(sweep),
        diagrams=_diagrams(results),
        matrices=_matrices(results, scores),
    )
    write_text(path, page)
