"""Tables from planted outcomes."""

import csv
import io
import json
import shutil

import numpy as np
import pytest

from tests.processes import PROJECT
from tests.runs import short_config
from tests.studies.tiny import get_config
from transts_jax.studies import Published, Study, Table, axis, calibrators, metrics, vary
from transts_jax.studies.figures import draw
from transts_jax.studies.outcomes import Outcome, Outcomes
from transts_jax.studies.plan import Planner
from transts_jax.studies.ranking import rank
from transts_jax.studies.summaries import fill
from transts_jax.studies.tables import grid, to_csv, to_latex, to_markdown

HOSTILE = "=a_b|<i>$5%"
STORED = PROJECT / "tests/stored"


def planted(folder, drawing=None):
    paper = folder / "paper.csv"
    paper.write_text("calibrator,low,high\ntransts,2.80,\nauto,1.5,\n")
    rates = {"low": 0.1, "high": 0.2, HOSTILE: 0.3}
    table = Table(
        "t",
        "A title",
        rows=calibrators("transts", "auto"),
        columns=axis("noise", {label: {"noise.rate": x} for label, x in rates.items()}),
        settings={"config": short_config()},
        published=Published(paper, "A paper, Table 1"),
        draw=drawing,
    )
    cells = Planner().cells(Study([table]))
    for cell, values in zip(cells, [(0.02, 0.04, 0.09), (0.1,)], strict=False):
        for (run, request), value in zip(cell.repeats, values, strict=False):
            outcome = Outcome({"ece": value}, [], transition=[[0.9, 0.1], [0.3, 0.7]])
            Outcomes(folder / run.name, {request.key: outcome}).save()
    Outcomes(folder / cells[2].repeats[0][0].name, failure="Out of memory.").save()
    return fill(cells, folder, "Reduced.")[0]


def test_cells_give_mean_and_spread_beside_the_paper_or_say_what_is_missing(tmp_path):
    assert grid(planted(tmp_path))[1:] == [
        ["transts", "5.00 ± 3.61 [2.80]", "10.00 (1 of 3 seeds)", "failed"],
        ["auto", "not run [1.5]", "not run", "failed"],
    ]


def test_the_csv_has_fractions_each_seed_and_the_source(tmp_path):
    first, _, failed, *_ = csv.DictReader(io.StringIO(to_csv(planted(tmp_path))))
    figures = [float(first[x]) for x in ("mean", "std", "seed_2", "published")]
    assert figures == pytest.approx([0.05, np.std([0.02, 0.04, 0.09], ddof=1), 0.09, 0.028], 1e-5)
    assert (first["source"], first["setting"]) == ("A paper, Table 1", "Reduced.")
    assert (failed["mean"], failed["notes"]) == ("", "Out of memory.")
    assert failed["noise"] == f"'{HOSTILE}"


def test_labels_stay_text_and_every_format_states_its_setting(tmp_path):
    filled = planted(tmp_path)
    markdown, latex = to_markdown(filled), to_latex(filled)
    assert r"| =a_b\|&lt;i>$5% |" in markdown
    assert r"=a\_b$|$$<$i$>$\$5\% \\" in latex
    assert all("Reduced. In brackets: A paper, Table 1." in text for text in (markdown, latex))


def test_bars_have_the_heights_of_the_cells(tmp_path):
    figure = draw(planted(tmp_path, "bars"))
    assert [bar.get_height() for bar in figure.axes[0].patches[:2]] == pytest.approx([5, 10])
    assert figure.get_supxlabel() == "Reduced."


@pytest.mark.parametrize("drawing", ["lines", "points", "reliability", "transition"])
def test_a_drawing_says_what_was_not_run(tmp_path, drawing):
    figure = draw(planted(tmp_path, drawing))
    figure.savefig(io.BytesIO(), dpi=20)
    assert any("not run" in x.get_text() for x in figure.findobj(lambda x: hasattr(x, "get_text")))


def filled_with(folder, rows, columns, values, **options):
    """Each cell has a value for each of two seeds, or one value for both."""
    table = Table("t", "T", rows=rows, columns=columns, **options)
    cells = Planner().cells(Study([table], seeds=(0, 1)))
    for cell, given in zip(cells, values, strict=True):
        by_seed = given if isinstance(given, tuple) else (given, given)
        for (run, request), value in zip(cell.repeats, by_seed, strict=False):
            with Outcomes.editing(folder / run.name) as outcomes:
                outcome = outcomes.by_key.setdefault(request.key, Outcome({}, []))
                outcome.values[cell.metric] = value
    return fill(cells, folder, "")[0]


def test_latex_stresses_the_best_of_each_metric_and_names_both_axes(tmp_path):
    rows = calibrators("temperature", "transts", "oracle_clean_labels")
    columns = vary("noise.rate", 0.2) * metrics("ece", "accuracy", "temperature")
    values = [0.03, 0.8, 2, (0.01, 0.03), 0.80001, 1, 0.001, 0.9, 0.5]
    lines = to_latex(filled_with(tmp_path, rows, columns, values)).splitlines()
    assert lines[2] == (
        r"\caption{T. ECE \%, Accuracy \%, Temperature: mean $\pm$ standard deviation over seeds "
        "0, 1. Bold marks the best calibrator in each column, and any that print the same. "
        "Oracles read clean labels, and do not compete.}"
    )
    assert [x.replace(r" $\pm$ 0.00", "~") for x in lines[6:15:2] + lines[13:14]] == [
        r" & \multicolumn{3}{c}{noise.rate / metric} \\",
        r" & \multicolumn{3}{c}{0.2} \\",
        r"calibrator & ECE \% & Accuracy \% & Temperature \\",
        r"temperature & 3.00~ & \textbf{80.00~} & 2.000~0 \\",
        r"oracle\_clean\_labels & 0.10~ & 90.00~ & 0.500~0 \\",
        r"transts & \textbf{2.00 $\pm$ 1.41} & \textbf{80.00~} & 1.000~0 \\",
    ]


TWO = calibrators("temperature", "transts")
RATES = vary("noise.rate", 0.2, 0.4)
TRAINERS = vary("train.method", "standard", "mlc", "early_stopping", name="trainer")


@pytest.mark.parametrize(
    ("rows", "columns", "values", "best", "words"),
    [
        (RATES, TWO, [1, 2, 4, 3], {(0, 0), (1, 1)}, "calibrator in each row"),
        (TWO, RATES, [(1,), 2, 4, 3], {(0, 1)}, "lacks a seed does not compete"),
        (TRAINERS, metrics("ece"), [3, 1, 2], {(2, 0)}, "Oracles read clean labels"),
        (
            TRAINERS.only("standard", "mlc") * TWO,
            metrics("ece"),
            [4, 3, 1, 2],
            {(1, 0), (2, 0)},
            "calibrator for each trainer and metric",
        ),
        (RATES, vary("val_rows", 10, 20), [1, 2, 3, 4], set(), ""),
    ],
)
def test_only_methods_on_equal_terms_compete(tmp_path, rows, columns, values, best, words):
    ranking = rank(filled_with(tmp_path, rows, columns, values))
    assert (ranking.best, words in ranking.meaning, bool(ranking.meaning)) == (best, 1, bool(best))


def test_each_metric_has_its_own_panel_and_points_are_grouped_by_method(tmp_path):
    values = [0.01, 1, 0.02, 2, 0.03, 3, 0.04, 4]
    figure = draw(filled_with(tmp_path, RATES, TWO * metrics("ece", "nll"), values, draw="points"))
    assert [ax.get_xlabel() for ax in figure.axes] == ["ECE %", "NLL"]
    assert [x.get_text() for x in figure.legends[0].get_texts()] == ["temperature", "transts"]
    for ax in figure.axes:
        assert [list(x.lines[0].get_xdata()) for x in ax.containers] == [[1, 3], [2, 4]]


def test_a_published_figure_that_is_no_number_is_refused(tmp_path):
    (tmp_path / "paper.csv").write_text("calibrator,auto\ntransts,2.8O\n")
    row, column = calibrators("transts", "auto").lines
    with pytest.raises(ValueError, match="not a number"):
        Published(tmp_path / "paper.csv", "A paper").figure(row, column)


def test_outcomes_outlive_their_scores_but_do_not_pass_to_other_scores(tmp_path):
    np.savez(tmp_path / "scores.npz", test_logits=np.zeros(3))
    outcomes = Outcomes.load(tmp_path)
    outcomes.by_key["auto"] = Outcome({"ece": 0.1}, [])
    outcomes.save()
    (tmp_path / "scores.npz").unlink()
    assert Outcomes.load(tmp_path).has("auto")
    np.savez(tmp_path / "scores.npz", test_logits=np.ones(3))
    assert not Outcomes.load(tmp_path).has("auto")


@pytest.mark.parametrize(
    ("text", "message"), [('{"format_version": 2}', "later release"), ("{", "damaged")]
)
def test_unreadable_outcomes_are_named(tmp_path, text, message):
    (tmp_path / "study.json").write_text(text)
    with pytest.raises((OSError, ValueError), match=message):
        Outcomes.load(tmp_path)


def test_a_stored_study_of_version_1_fills_its_table(tmp_path):
    shutil.copytree(STORED / "study_v1", tmp_path, dirs_exist_ok=True)
    (filled,) = fill(Planner().cells(get_config()), tmp_path, "")
    stored = [json.loads(path.read_text()) for path in tmp_path.glob("*/study.json")]
    errors = [x["values"]["ece"] for run in stored for x in run["outcomes"].values()]
    assert sorted(summary.mean for summary in filled.summaries) == sorted(errors)
