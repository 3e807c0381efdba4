import dataclasses

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import special

from tests import reference
from transts_jax import report
from transts_jax.comparison.labelled import check_labelled
from transts_jax.report.verdict import caveats, verdict

MATRIX = 0.5 * np.eye(5) + 0.1
CASE = reference.plant(10_000, transition=MATRIX)
PROBS = special.softmax(CASE.logits, axis=1)
TOP = PROBS.argmax(axis=1), PROBS.max(axis=1)
METHODS = ["temperature", "auto", "temperature+noise"]


@pytest.fixture(scope="module")
def comparison():
    return report.compare(CASE.logits, CASE.labels, methods=METHODS)


def order(comparison):
    return [result.method for result in comparison.results]


def test_plain_temperature_scaling_loses_at_40_percent_noise(comparison):
    assert order(comparison)[2:] == ["uncalibrated", "temperature"]
    assert comparison.recommended.method in ("auto", "temperature+noise")
    assert "noise-corrected" in caveats(comparison)[0]
    *opening, labels, confidence, advice = verdict(comparison).values()
    assert comparison.findings.diagnostics["noise_rate"] == pytest.approx(0.4, abs=0.02)
    assert labels.startswith("About 4") or labels.startswith("About 39")
    assert "over-confident" in confidence
    assert advice.startswith("Use ")
    assert " ".join([*opening, labels, confidence, advice]).count("right in") == 1


def test_the_same_labels_declared_clean_would_prefer_it():
    found = report.compare(CASE.logits, CASE.labels, methods="temperature", clean_labels=True)
    assert order(found) == ["temperature", "uncalibrated"]
    assert not caveats(found)


def test_a_calibrated_model_is_left_alone():
    found = report.compare(
        CASE.logits / 2, CASE.clean_labels, methods="temperature", clean_labels=True
    )
    assert found.recommended.method == "uncalibrated"


@pytest.mark.parametrize(("change", "is_chosen"), [(-0.01, True), (0.01, False)])
def test_the_brier_score_decides_and_not_the_ece(comparison, change, is_chosen):
    best = comparison.recommended.metrics
    other = report.Result("other", best | {"ece": 0, "brier": best["brier"] + change})
    found = dataclasses.replace(comparison, results=[other, *comparison.results])
    assert (found.recommended.method == "other") == is_chosen


def test_every_method_is_corrected_by_the_given_matrix():
    found = report.compare(CASE.logits, CASE.labels, methods=METHODS, transition=MATRIX)
    np.testing.assert_allclose(found.correction.transition, MATRIX, atol=1e-6)
    through_noise = found.by_method["temperature+noise"].calibrator
    np.testing.assert_allclose(through_noise.transition, MATRIX, atol=1e-6)
    assert len({result.metrics["accuracy"] for result in found.results}) == 1


@pytest.mark.slow
def test_a_crowd_is_scored_through_the_noise_of_its_majority():
    rng = np.random.default_rng(0)
    votes = np.transpose([reference.draw(rng, CASE.transition[CASE.clean_labels]) for _ in "abc"])
    votes[:5] = -1
    table = check_labelled("logits", CASE.logits, votes, None, None, None)
    assert table.places[0] == 5
    noise = table.noise_of_labels(table.fit("auto"))
    wrong = np.mean(table.labels != CASE.clean_labels[5:])
    assert noise.diagnostics["noise_rate"] == pytest.approx(wrong, abs=0.02)
    found = table.evaluator(noise).metrics(None, metrics=["accuracy"])["accuracy"]
    assert found == pytest.approx(np.mean(TOP[0] == CASE.clean_labels), abs=0.02)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"methods": ["temprature"]}, "temperature"),
        ({"holdout": 50}, "share between 0 and 1"),
        ({"holdout": 0.0001}, "at least 10"),
        ({"rank_by": "size"}, "rank_by"),
        ({"clean_labels": True, "noise_rate": 0.1}, "no noise"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        report.compare(CASE.logits, CASE.labels, **options)


def test_the_curves_are_plain_means_on_clean_labels():
    (classes, confidence), curves = TOP, report.curves(*TOP, CASE.clean_labels)
    correct, diagram = classes == CASE.clean_labels, curves.reliability
    gaps = np.nansum(diagram.share * np.abs(diagram.accuracy - diagram.confidence))
    assert gaps == pytest.approx(reference.metrics(PROBS, CASE.clean_labels)["ece"], abs=1e-5)
    for threshold, share, accuracy, low, high in zip(*curves.coverage, strict=True):
        kept = confidence >= threshold
        assert (share, accuracy) == pytest.approx((kept.mean(), correct[kept].mean()))
        assert low < accuracy <= high


def test_the_bands_on_noisy_labels_mostly_hold_the_clean_curve():
    clean = report.curves(*TOP, CASE.clean_labels).reliability
    noisy = report.curves(*TOP, CASE.labels, transition=MATRIX).reliability
    held = (noisy.low <= clean.accuracy) & (clean.accuracy <= noisy.high)
    assert held[clean.share > 0].mean() > 0.8
    assert noisy.high[-1] - noisy.low[-1] < 0.06


def test_each_figure_draws_on_the_given_axes(comparison):
    curves = comparison.recommended.curves
    for plot, data in [
        (report.plot_reliability, curves.reliability),
        (report.plot_coverage, {"$a": curves.coverage}),
        (report.plot_sensitivity, {90: 0.1, 95: 0.05}),
        (report.plot_transition, MATRIX),
    ]:
        other, ax = Figure().subplots(1, 2)
        assert plot(data, ax=ax) is ax
        assert ax.has_data()
        assert not other.has_data()


def test_a_matrix_of_1000_classes_shows_the_confused_ones_by_name():
    matrix = np.eye(1000)
    matrix[700, [700, 31]] = 0.6, 0.4
    ax = report.plot_transition(matrix, [f"class {index}" for index in range(1000)])
    names = [text.get_text() for text in ax.get_yticklabels()]
    assert names[:2] == ["class 700", "class 31"]
    assert len(names) == 24
    assert ax.images[0].get_array()[0, 1] == pytest.approx(40)


@pytest.mark.slow
def test_both_spellings_of_a_name_are_one_method():
    names = ["temperature+noise", "temperature+auto", "temperature+dual_t"]
    found = report.compare(CASE.logits, CASE.labels, methods=names).by_method
    assert found[names[0]].metrics == found[names[1]].metrics
    assert found[names[2]].calibrator.estimator == "dual_t"


def test_the_terminal_gives_the_verdict_then_a_short_table_then_each_warning_once(
    comparison, capsys
):
    best = comparison.recommended
    worse = [
        report.Result(f"other{rank}", best.metrics | {"brier": 1 + rank / 100}, notes=("Beware.",))
        for rank in range(6)
    ]
    correction = comparison.correction.with_diagnostics(warnings=["Beware."])
    always_shown = [x for x in comparison.results if x.method != "temperature+noise"]
    longer = dataclasses.replace(comparison, results=always_shown + worse, correction=correction)
    report.print_comparison(longer, rest_in="results.csv")
    text = capsys.readouterr().out
    assert text.startswith("Use ")
    assert text.index("Method") < text.index("other2") < text.index("3 more") < text.index("Beware")
    assert (text.count("Beware"), text.count("other3")) == (1, 0)
