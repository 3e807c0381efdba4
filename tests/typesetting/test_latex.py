"""The text of LaTeX tables."""

import pytest

from transts_jax.typesetting.latex import escape, latex_table


@pytest.mark.parametrize(
    ("text", "escaped"),
    [
        ("a_b & 5% #1 $2 {x}", r"a\_b \& 5\% \#1 \$2 \{x\}"),
        (r"\input{x}", r"\textbackslash{}input\{x\}"),
        ("~^", r"\textasciitilde{}\textasciicircum{}"),
        ("[1]*", "{[}1{]}{*}"),
        ("a<b|c", "a$<$b$|$c"),
        ("τ ≤ Δω", r"$\tau$ $\leq$ $\Delta$$\omega$"),
        ("a---b''", "a-{}-{}-b'{}'"),
        ('"a" !`', r"\texttt{\char34}a\texttt{\char34} !\textasciigrave{}"),
        ("two\n\nlines\x00", "two lines"),
        ("cafe\N{COMBINING ACUTE ACCENT}", "café"),
    ],
)
def test_text_prints_as_it_was_written(text, escaped):
    assert escape(text) == escaped


def test_a_table_has_its_caption_spanners_and_bold_cells():
    text = latex_table(
        ["my_axis", "a", "b", "a"],
        [["x%", "1.0", "2.0 ± 0.1", "3.0"]],
        num_label_columns=1,
        caption="50% & more",
        label="a b}",
        upper_spanners=[["", "left", "left", "right"]],
        spanners=["", "same", "same", "same"],
        bold={(0, 2)},
    )
    assert text.splitlines() == [
        r"\begin{table}",
        r"\centering",
        r"\caption{50\% \& more}",
        r"\label{tab:a-b-}",
        r"\begin{tabular}{lrrr}",
        r"\toprule",
        r" & \multicolumn{2}{c}{left} & \multicolumn{1}{c}{right} \\",
        r"\cmidrule(lr){2-3} \cmidrule(lr){4-4}",
        r" & \multicolumn{2}{c}{same} & \multicolumn{1}{c}{same} \\",
        r"\cmidrule(lr){2-3} \cmidrule(lr){4-4}",
        r"my\_axis & a & b & a \\",
        r"\midrule",
        r"x\% & 1.0 & \textbf{2.0 $\pm$ 0.1} & 3.0 \\",
        r"\bottomrule",
        r"\end{tabular}",
        r"\end{table}",
    ]


def test_a_row_of_another_length_is_refused():
    with pytest.raises(ValueError, match="2 headings, but 1"):
        latex_table(["a", "b"], [["x"]], num_label_columns=1, caption="", label="t")
