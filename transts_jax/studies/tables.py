"""Writing a study's tables. Labels stay literal text in every format."""

import csv
import io
import re
from pathlib import Path

from transts_jax.core.files import write_text
from transts_jax.inputs.text_files import guard_formula
from transts_jax.studies.figures import draw
from transts_jax.studies.ranking import rank
from transts_jax.studies.study import Line, labels_of, title_of
from transts_jax.studies.summaries import Filled
from transts_jax.typesetting.figures import save_figure
from transts_jax.typesetting.latex import latex_table
from transts_jax.typesetting.quantities import heading, scale


def write(filled: Filled, folder: Path) -> None:
    """Writes the table as CSV, Markdown and LaTeX, and any figure as PNG and PDF."""
    for suffix, render in {"csv": to_csv, "md": to_markdown, "tex": to_latex}.items():
        write_text(folder / f"{filled.table.name}.{suffix}", render(filled))
    if filled.table.draw:
        save_figure(draw(filled), folder / f"{filled.table.name}.png")
        save_figure(draw(filled, titled=False), folder / f"{filled.table.name}.pdf")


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
    seeds, setting = filled.seeds, f"{filled.evidence} {filled.setting}".strip()
    numbers = ["mean", "std", *(f"seed_{seed}" for seed in seeds), "published"]
    writer.writerow(
        map(guard_formula, [*names, "metric", "status", *numbers, "source", "setting", "notes"])
    )
    for summary in filled.summaries:
        metric, printed = summary.cell.metric, summary.published
        published = float(printed) / scale(metric) if printed else None
        by_seed = dict(zip(summary.cell.seeds, summary.by_seed, strict=True))
        figures = [summary.mean, summary.spread, *map(by_seed.get, seeds), published]
        cells = [
            *(summary.cell.labels[name] for name in names),
            metric,
            summary.status,
            *("" if figure is None else f"{figure:.6g}" for figure in figures),
            table.published.source if table.published and printed else "",
            setting,
            # A note may hold a path, which need not be valid UTF-8.
            " ".join(summary.notes).encode(errors="replace").decode(),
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


def to_latex(filled: Filled) -> str:
    """A `table` environment, for the package booktabs, with the best methods in bold."""
    table, ranking = filled.table, rank(filled)
    count, columns = len(table.rows.names), table.columns
    # The columns have a line of headings for each of their axes, under the names of those axes.
    *outer, inner = zip(*(_headings(line) or [""] for line in columns.lines), strict=True)
    spanners = [[" / ".join(columns.names)] * len(inner), *outer]
    caption = [table.title and f"{table.title.rstrip('.')}.", filled.legend, ranking.meaning]
    return latex_table(
        [*table.rows.names, *inner],
        [[*_headings(row[0].cell.row), *map(str, row)] for row in filled.rows],
        num_label_columns=count,
        caption=" ".join(caption),
        label=table.name,
        upper_spanners=[[*[""] * count, *line] for line in spanners],
        bold={(row, count + column) for row, column in ranking.best},
    )


def _headings(line: Line) -> list[str]:
    return [heading(x.label) if x.is_metric else x.label for x in line]
