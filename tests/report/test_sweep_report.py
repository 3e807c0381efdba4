import io

import numpy as np
from matplotlib.figure import Figure

import transts_jax as tj
from transts_jax.report import plot_sweep, print_sweep

KIND = "$\\bad{$[/red]"
COLUMNS = {
    "mode": ["fresh_corruption"] * 4,
    "transition": ["oracle"] * 4,
    "noise_kind": [KIND, KIND, "uneven", "uneven"],
    "seed": [0, 1, 0, 1],
    "temperature": [1.0, 2.0, 3.0, 100.0],
    "converged": [True] * 4,
    "at_bound": [False, False, False, True],
    "ece": [0.01, 0.03, 0.05, 0.07],
}
SWEEP = tj.SweepResult({name: np.array(values) for name, values in COLUMNS.items()})


def test_the_table_names_the_mode_and_averages_repeats(capsys):
    print_sweep(SWEEP, {})
    printed = capsys.readouterr().out
    for expected in ("Fresh corruption", "an oracle", KIND, "2.00 ± 1.41", "1 of 4 fits ended"):
        assert expected in printed


def test_the_figure_draws_means_on_the_given_axes():
    ax = Figure().add_subplot()
    assert plot_sweep(SWEEP, ax=ax) is ax
    np.testing.assert_allclose(ax.lines[0].get_ydata(), [2, 6])
    ax.figure.savefig(io.BytesIO(), format="svg")
    assert ax.get_xticklabels()[0].get_text() == KIND
