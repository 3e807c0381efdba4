"""Tables for the LaTeX package booktabs, in which any text prints as it was written."""

import itertools
import re
import unicodedata
from collections.abc import Collection, Sequence

_SMALL_GREEK = (
    "alpha beta gamma delta varepsilon zeta eta theta iota kappa lambda mu nu xi pi rho varsigma "
    "sigma tau upsilon varphi chi psi omega"
)
_CAPITAL_GREEK = "Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"
_OTHER_SIGNS = "pm times leq geq neq approx infty rightarrow leftarrow uparrow downarrow ell"
_SYMBOLS = {
    **dict(zip("αβγδεζηθικλμνξπρςστυφχψω", _SMALL_GREEK.split(), strict=True)),
    **dict(zip("ΓΔΘΛΞΠΣΥΦΨΩ", _CAPITAL_GREEK.split(), strict=True)),
    **dict(zip("±×≤≥≠≈∞→←↑↓\N{SCRIPT SMALL L}", _OTHER_SIGNS.split(), strict=True)),
}
_ESCAPES = {
    **{sign: f"\\{sign}" for sign in "&%$#_{}"},
    # After a line break these would be read as its options.
    **{sign: f"{{{sign}}}" for sign in "[]*"},
    **{sign: f"${sign}$" for sign in "<>|"},
    **{sign: f"$\\{name}$" for sign, name in _SYMBOLS.items()},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "`": r"\textasciigrave{}",
    # The default fonts have a straight quote in their typewriter face alone.
    '"': r"\texttt{\char34}",
    "−": "$-$",
}


def escape(text: str) -> str:
    r"""Returns LaTeX that prints the text on one line.

    Letters of other scripts, such as Chinese, stay as they are, and need XeLaTeX or LuaLaTeX.

    Example:
        >>> print(escape("my_method, 20% ± 1"))
        my\_method, 20\% $\pm$ 1
    """
    # pdfLaTeX knows "é" only as one letter, and macOS names files with two.
    letters = filter(str.isprintable, unicodedata.normalize("NFC", " ".join(text.split())))
    escaped = "".join(_ESCAPES.get(letter, letter) for letter in letters)
    # Doubled, these would merge into a dash or a quotation mark.
    return re.sub(r"([-,'])(?=\1)", r"\1{}", escaped)


def latex_table(
    headings: Sequence[str],
    rows: Sequence[Sequence[str]],
    *,
    num_label_columns: int,
    caption: str,
    label: str,
    spanners: Sequence[str] = (),
    bold: Collection[tuple[int, int]] = (),
    upper_spanners: Sequence[Sequence[str]] = (),
) -> str:
    """Returns a `table` environment. Every argument is plain text.

    Args:
        headings: One for each column.
        rows: The cells.
        num_label_columns: How many of the first columns name the row, and so align left.
        caption: It stands above the table.
        label: The table's name for references, after "tab:".
        spanners: A heading above each column's own, or "". Equal neighbours are joined.
        bold: The (row, column) of each cell to stress.
        upper_spanners: More lines of spanners, from the top. None joins what one above it parts.
    """
    levels = [level for level in (*upper_spanners, spanners) if any(level)]
    for cells in (*levels, *rows):
        if len(cells) != len(headings):
            raise ValueError(f"There are {len(headings)} headings, but {len(cells)} in {cells}.")
    body = [
        _line([_bold(x) if (i, j) in bold else escape(x) for j, x in enumerate(row)])
        for i, row in enumerate(rows)
    ]
    alignment = "l" * num_label_columns + "r" * (len(headings) - num_label_columns)
    lines = [
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{escape(caption)}}}",
        rf"\label{{tab:{re.sub(r'[^A-Za-z0-9_.:-]', '-', label)}}}",
        rf"\begin{{tabular}}{{{alignment}}}",
        r"\toprule",
        *(line for depth in range(len(levels)) for line in _spanning_lines(levels[: depth + 1])),
        _line([*map(escape, headings)]),
        r"\midrule",
        *body,
        r"\bottomrule",
        r"\end{tabular}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def _line(cells: Sequence[str]) -> str:
    return " & ".join(cells) + r" \\"


def _bold(text: str) -> str:
    return rf"\textbf{{{escape(text)}}}"


def _spanning_lines(levels: Sequence[Sequence[str]]) -> list[str]:
    """The last level's headings, and the rules under them."""
    cells, rules, start = [], [], 1
    for (*_, text), group in itertools.groupby(zip(*levels, strict=True)):
        width = len(list(group))
        cells += [rf"\multicolumn{{{width}}}{{c}}{{{escape(text)}}}"] if text else [""] * width
        rules += [rf"\cmidrule(lr){{{start}-{start + width - 1}}}"] if text else []
        start += width
    return [_line(cells), " ".join(rules)]
