"""A filled table as CSV, Markdown and LaTeX. Labels stay text in all three."""

import csv
import io
import re

from transts_jax.inputs.text_files import guard_formula
from transts_jax.report.table import scale
from transts_jax.studies.axes import labels_of
from transts_jax.studies.summary import Filled

_LATEX = {
    **{sign: f"\\{sign}" for sign in "&%$#_{}"},
    **{sign: f"{{{sign}}}" for sign in "[]*"},
    **{sign: f"${sign}$" for sign in "<>|"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "±": r"$\pm$",
    "×": r"$\times$",
    "τ": r"$\tau$",
}


def grid(filled: Filled) -> list[list[str]]:
    """The headings and then each row, as people read them."""
    table = filled.table
    headings = [*table.rows.names, *(" ".join(labels_of(x)) for x in table.columns.lines)]
    return [headings, *([*labels_of(row[0].cell.row), *map(str, row)] for row in filled.rows)]


def to_csv(filled: Filled) -> str:
    """A line for each cell, with metrics as fractions."""
    table, text = filled.table, io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    names = [name for name in (*table.rows.names, *table.columns.names) if name != "metric"]
    seeds = [f"seed_{seed}" for seed in filled.seeds]
    numbers = ["mean", "std", *seeds, "published"]
    writer.writerow(
        map(guard_formula, [*names, "metric", "status", *numbers, "source", "setting", "notes"])
    )
    for summary in filled.summaries:
        metric, printed = summary.cell.metric, summary.published
        published = float(printed) / scale(metric) if printed else None
        figures = [summary.mean, summary.spread, *summary.by_seed, published]
        cells = [
            *(summary.cell.labels[name] for name in names),
            metric,
            summary.status,
            *("" if figure is None else f"{figure:.6g}" for figure in figures),
            table.published.source if table.published and printed else "",
            filled.setting,
            " ".join(summary.notes),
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


def _latex(text: str) -> str:
    return "".join(_LATEX.get(letter, letter) for letter in " ".join(text.split()))


def to_latex(filled: Filled) -> str:
    """A `table` environment, for the package booktabs."""
    table = filled.table
    headings, *rows = (" & ".join(map(_latex, row)) + r" \\" for row in grid(filled))
    alignment = "l" * len(table.rows.names) + "r" * len(table.columns.lines)
    lines = [
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{_latex(table.title.rstrip('.'))}. {_latex(filled.legend)}}}",
        rf"\label{{tab:{table.name}}}",
        rf"\begin{{tabular}}{{{alignment}}}",
        r"\toprule",
        headings,
        r"\midrule",
        *rows,
        r"\bottomrule",
        r"\end{tabular}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


FORMATS = {"csv": to_csv, "md": to_markdown, "tex": to_latex}
