"""A sweep's LaTeX table and figure, from planted results."""

import itertools

import numpy as np
import pytest

import transts_jax as tj
from transts_jax.report import print_sweep

ECE = {"my_#1": 0.02, "plain": 0.05, "plain+oracle": 0.01}


def result():
    """Only the first method has the option. Two seeds lie a point above and below each mean."""
    rows = [
        {
            "mode": "fresh_corruption",
            "transition": name.partition("+")[2],
            "method": name,
            "noise_kind": kind,
            "noise_rate": rate,
            "seed": seed,
            "pull": pull,
            "temperature": np.nan,
            "converged": True,
            "at_bound": False,
            "accuracy": 0.9 - mean,
            "ece": mean + rate / 10 + 0.02 * seed - 0.01 + (pull or 0) / 1000,
        }
        for (name, mean), kind, rate, seed in itertools.product(
            ECE.items(), ["a&b", "uneven"], [0.2, 0.4], [0, 1]
        )
        for pull in ([1, 100] if name == "my_#1" else [None])
    ]
    return tj.SweepResult({name: np.array([row[name] for row in rows]) for name in rows[0]})


def test_the_table_names_its_axes_escapes_text_and_marks_the_best_method_but_no_oracle(tmp_path):
    lines = result().to_latex(tmp_path / "table.tex").splitlines()
    assert lines == (tmp_path / "table.tex").read_text().splitlines()
    assert r"Noise & Noise rate & pull & my\_\#1 & plain & plain+oracle \\" in lines
    first, second, *rest = (line for line in lines if line.startswith(r"a\&b"))
    assert first == (
        r"a\&b & 20\% & 1 & \textbf{4.10 $\pm$ 1.41} & 7.00 $\pm$ 1.41 & 3.00 $\pm$ 1.41 \\"
    )
    assert r"100 & 14.00 $\pm$ 1.41 & \textbf{7.00 $\pm$ 1.41}" in second
    assert len(rest) == 2
    assert "over seeds" in lines[2]
    assert "Oracles know" in lines[2]


def test_with_no_other_axis_each_method_has_a_row():
    whole = result()
    first = [whole["method"].tolist().index(name) for name in ECE]
    axes = ("noise_kind", "noise_rate", "seed", "pull")
    text = tj.SweepResult({x: whole[x][first] for x in whole if x not in axes}).to_latex()
    assert r"Method & ECE \% & Accuracy \% \\" in text
    assert r"my\_\#1 & \textbf{3.10} & \textbf{88.00} \\" in text


def test_the_figure_has_a_panel_for_each_quantity_and_kind_with_bands(tmp_path):
    figure = result().to_figure(tmp_path / "figure.pdf", metrics=["ece", "accuracy"])
    assert (tmp_path / "figure.pdf").read_bytes().startswith(b"%PDF")
    assert [ax.get_title() for ax in figure.axes] == ["a&b", "uneven", "", ""]
    assert [ax.get_ylabel() for ax in figure.axes[::2]] == ["ECE %", "Accuracy %"]
    lines = {line.get_label(): line.get_ydata() for line in figure.axes[0].lines}
    assert list(lines) == ["my_#1, pull 1", "plain", "plain+oracle", "my_#1, pull 100"]
    np.testing.assert_allclose(lines["plain"], [7, 9])
    band = figure.axes[0].collections[1].get_paths()[0].vertices[:, 1]
    np.testing.assert_allclose([band.min(), band.max()], [7 - 2**0.5, 9 + 2**0.5])


def test_along_an_option_the_other_methods_are_level():
    ax = result().to_figure(along="pull").axes[0]
    lines = {line.get_label(): line.get_ydata() for line in ax.lines}
    np.testing.assert_allclose(lines["plain, Noise rate 20%"], [7, 7])
    assert ax.get_xscale() == "log"


def test_the_printed_table_has_the_methods(capsys):
    print_sweep(result(), {})
    assert "plain+oracle" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("options", "message"),
    [({"metrics": "nll"}, "Choose from: ece, accuracy"), ({"along": "seed"}, "noise_rate, pull")],
)
def test_a_bad_request_lists_the_choices(options, message):
    with pytest.raises(ValueError, match=message):
        result().to_figure(**options)
