"""`auto` through the public functions, on planted noise. One shape keeps compiling short."""

import functools

import jax
import numpy as np
import pytest
from scipy import special

import transts_jax as tj
from tests import reference
from transts_jax.calibrators import auto

pytestmark = pytest.mark.usefixtures("optimised")

NUM_ROWS, NAMES = 5000, ["ant", "bee", "cow", "dog", "elk"]
CASE, TEST = reference.plant(NUM_ROWS), reference.plant(20_000, seed=1)
RATE = np.mean(CASE.labels != CASE.clean_labels)
lenient = pytest.mark.filterwarnings("ignore::transts_jax.core.problems.CalibrationWarning")


def error(calibrator, logits=TEST.logits):
    """The mean distance from the true chance that the top class is right."""
    truth = special.softmax(TEST.logits / 2, axis=1).max(axis=1)
    return np.abs(calibrator.predict_top(logits)[1] - truth).mean()


@functools.cache
def fitted():
    return tj.fit(CASE.logits, CASE.labels, class_names=NAMES)


def crowd(rates, votes_per_row, seed=0):
    rng = np.random.default_rng(seed)
    columns = [
        reference.draw(rng, reference.skewed_transition(5, rate)[CASE.clean_labels])
        for rate in rates
    ]
    asked = rng.random((NUM_ROWS, len(rates))).argsort(axis=1) < votes_per_row
    return np.where(asked, np.transpose(columns), -1)


def test_is_the_default_and_finds_the_planted_noise_and_confidence():
    calibrator, found = fitted(), fitted().diagnostics
    assert (calibrator.method, calibrator.temperature) == ("auto", None)
    assert (
        found["noise_rate_low"] < RATE < found["noise_rate_high"] < found["noise_rate_low"] + 0.15
    )
    assert found["noise_rate"] == pytest.approx(RATE, abs=0.02)
    assert "learnt to repeat cannot be seen without verified rows" in found["summary"]
    np.testing.assert_allclose(calibrator.transition, CASE.transition, atol=0.06)
    assert error(calibrator) < 0.03
    assert error(tj.fit(CASE.logits, CASE.labels, method="temperature")) > 0.2


def test_is_deterministic():
    again = tj.fit(CASE.logits, CASE.labels, class_names=NAMES)
    assert again.diagnostics == fitted().diagnostics
    jax.tree.map(np.testing.assert_array_equal, again.params, fitted().params)


def test_clean_labels_are_called_clean():
    calibrator = tj.fit(CASE.logits, CASE.clean_labels)
    assert calibrator.diagnostics["noise_rate_low"] == 0
    assert calibrator.diagnostics["summary"].startswith("The labels may be clean")
    assert error(calibrator) < 0.02


def test_a_network_that_has_learnt_the_noise_is_not_taken_at_its_word():
    # Its probabilities are those of the noisy labels, so "no noise" fits them perfectly.
    case = reference.plant(NUM_ROWS, spread=12.0, transition=0.6 * np.eye(5) + 0.08)
    found = tj.fit(case.estimator_logits, case.labels).diagnostics
    assert found["noise_rate"] == pytest.approx(0.32, abs=0.04)


@pytest.mark.parametrize("scale", [0.01, 100])
def test_the_scale_of_the_logits_does_not_matter(scale):
    calibrator = tj.fit(scale * CASE.logits, CASE.labels)
    assert error(calibrator, scale * TEST.logits) == pytest.approx(error(fitted()), abs=2e-3)


def test_the_map_is_a_pytree_that_passes_through_jit():
    function = fitted().as_function()
    assert len(jax.tree.leaves(function)) == len(fitted().params)
    found = jax.jit(lambda calibrate, logits: calibrate(logits))(function, CASE.logits)
    np.testing.assert_allclose(found, fitted().predict_proba(CASE.logits), atol=1e-6)


def test_names_the_confused_pairs_and_the_wrong_labels():
    found = fitted().diagnostics
    first = found["confused_pairs"][0]
    assert (first["true_class"], first["label"]) == ("ant", "bee")
    assert "ant as bee" in found["summary"]
    assert found["accuracy_at_low_noise"] < found["accuracy"] < found["accuracy_at_high_noise"]
    assert len(found["likely_wrong_labels"]) == 20
    for suspect in found["likely_wrong_labels"]:
        assert suspect["label"] == NAMES[CASE.labels[suspect["row"]]]
        assert suspect["likely_class"] == NAMES[CASE.clean_labels[suspect["row"]]]


@pytest.mark.parametrize(
    ("highest", "words"),
    [
        (0.823, "hardly depends on"),
        (0.86, "That could be as high as 86% if"),
    ],
)
def test_the_summary_speaks_of_a_move_only_if_it_shows(highest, words):
    ends = {"accuracy": 0.82, "accuracy_at_low_noise": 0.818, "accuracy_at_high_noise": highest}
    assert words in fitted().with_diagnostics(**ends).findings.summary


def test_suspects_are_numbered_in_the_callers_table():
    logits, labels = np.vstack([np.full((7, 5), np.nan), CASE.logits]), np.r_[[-1] * 7, CASE.labels]
    found = tj.fit(logits, labels, weights=labels >= 0).diagnostics["likely_wrong_labels"]
    assert found[0]["row"] == fitted().diagnostics["likely_wrong_labels"][0]["row"] + 7


@pytest.mark.parametrize("rate", [0, 0.15, 0.3])
def test_a_given_noise_rate_is_kept(rate):
    found = tj.fit(CASE.logits, CASE.labels, noise_rate=rate).diagnostics
    assert found["noise_rate"] == pytest.approx(rate, abs=1e-3)
    assert "noise_rate_low" not in found
    assert (found["accuracy"] > 0.75) == (rate == 0.3)


def test_a_given_matrix_is_kept():
    calibrator = tj.fit(CASE.logits, CASE.labels, transition=CASE.transition)
    np.testing.assert_allclose(calibrator.transition, CASE.transition, atol=1e-6)
    assert error(calibrator) < 0.02


@lenient
@pytest.mark.parametrize("proposed", [False, True])
@pytest.mark.slow
def test_verified_rows_settle_what_the_labels_cannot(proposed):
    # Sure of itself and wrong at random, which looks just like more label noise.
    rng = np.random.default_rng(0)
    truth = np.where(rng.random(NUM_ROWS) < 0.25, rng.integers(5, size=NUM_ROWS), CASE.clean_labels)
    labels = reference.draw(rng, CASE.transition[truth])
    accuracy, blind = np.mean(CASE.logits.argmax(axis=1) == truth), tj.fit(CASE.logits, labels)
    rows = tj.propose_checks(blind, CASE.logits, labels, num_rows=400) if proposed else range(400)
    verified = np.where(np.isin(np.arange(NUM_ROWS), rows), truth, -1)
    found = tj.fit(CASE.logits, labels, verified_labels=verified).diagnostics
    assert found["num_verified"] == 400
    assert (
        abs(found["accuracy"] - accuracy) < 0.03 < 0.08 < blind.diagnostics["accuracy"] - accuracy
    )


@pytest.mark.slow
def test_checking_only_the_suspect_rows_does_not_bias_the_fit():
    top, accuracies = CASE.logits.argmax(axis=1), []
    accuracy = np.mean(top == CASE.clean_labels)
    for part in range(5):
        is_checked = (top != CASE.labels) & (np.arange(NUM_ROWS) // 1000 == part)
        assert np.mean((top == CASE.clean_labels)[is_checked]) < accuracy - 0.15
        verified = np.where(is_checked, CASE.clean_labels, -1)
        calibrator = tj.fit(CASE.logits, CASE.labels, verified_labels=verified)
        accuracies.append(calibrator.findings.accuracy)
        assert error(calibrator) < 0.03
    assert np.mean(accuracies) == pytest.approx(accuracy, abs=0.01)


def test_proposals_are_doubtful_new_and_repeatable():
    def propose(**options):
        return tj.propose_checks(fitted(), CASE.logits, CASE.labels, **options)

    rows, sureness = propose(), tj.infer_classes(fitted(), CASE.logits, CASE.labels).max(axis=1)
    assert len(set(rows)) == 100
    assert sureness[rows].mean() < sureness.mean() - 0.05
    np.testing.assert_array_equal(propose(num_rows=10), rows[:10])
    known = np.where(np.isin(np.arange(NUM_ROWS), rows), 0, -1)
    assert not set(rows) & set(propose(verified_labels=known))


def test_inferred_classes_follow_bayes_rule():
    labels = np.r_[-1, CASE.labels[1:]]
    expected = fitted().predict_proba(CASE.logits).astype(float)
    expected[1:] *= fitted().transition.T[labels[1:]]
    expected /= expected.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(tj.infer_classes(fitted(), CASE.logits, labels), expected, atol=1e-4)


@lenient
@pytest.mark.slow
def test_a_sparse_crowd_beats_its_majority_vote_and_shows_each_annotator():
    rates = np.linspace(0.1, 0.8, 8)
    votes = crowd(rates, votes_per_row=2)
    counts = (votes[:, :, None] == np.arange(5)).sum(axis=1)
    majority = (counts + np.random.default_rng(0).random(counts.shape)).argmax(axis=1)
    calibrator = tj.fit(CASE.logits, votes)
    inferred = tj.infer_classes(calibrator, CASE.logits, votes).argmax(axis=1)
    from_majority = tj.infer_classes(tj.fit(CASE.logits, majority), CASE.logits, majority).argmax(1)
    right = [np.mean(x == CASE.clean_labels) for x in (majority, from_majority, inferred)]
    assert right[0] + 0.1 < right[1] < right[2] - 0.03
    assert error(calibrator) < 0.02
    found = calibrator.diagnostics["annotator_noise_rates"]
    np.testing.assert_allclose(found, 0.75 * rates, atol=0.05)

    named = np.array([*NAMES, None], object)[votes]
    by_name = tj.fit(CASE.logits, named, class_names=NAMES)
    np.testing.assert_array_equal(by_name.transition, calibrator.transition)


@pytest.mark.slow
def test_a_large_table_is_sampled_with_its_verified_rows(monkeypatch):
    monkeypatch.setattr(auto, "_MOST_ROWS", NUM_ROWS)
    verified = np.where(np.arange(20_000) < 10, TEST.clean_labels, -1)
    calibrator = tj.fit(TEST.logits, TEST.labels, verified_labels=verified)
    assert calibrator.diagnostics["num_rows"] == 20_000
    assert NUM_ROWS < calibrator.diagnostics["num_rows_fitted"] <= NUM_ROWS + 10
    assert error(calibrator) < 0.03


def test_labels_of_other_rows_give_a_warning_and_no_confidence():
    with pytest.warns(tj.CalibrationWarning, match="seem unrelated"):
        calibrator = tj.fit(CASE.logits, CASE.labels[::-1])
    assert calibrator.predict_top(CASE.logits)[1].mean() < 0.25


def test_a_weak_link_between_scores_and_labels_gives_a_warning():
    labels = np.where(np.arange(NUM_ROWS) % 3, CASE.labels[::-1], CASE.labels)
    with pytest.warns(tj.CalibrationWarning, match="matches only 3"):
        tj.fit(CASE.logits, labels)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"noise_rate": 20}, "noise_rate must be a number from 0 to 0.99"),
        ({"noise_rate": 0.8}, "must be below 0.8"),
        ({"noise_rate": 0.2, "transition": CASE.transition}, "not both"),
        ({"noise_rate": 0.2, "method": "vector"}, "no use for noise_rate"),
        ({"verified_labels": [0, 1]}, "verified_labels has 2 rows"),
        ({"verified_labels": np.full(NUM_ROWS, 5)}, "verified_labels"),
        ({"labels": np.full((NUM_ROWS, 2), -1)}, "every entry is missing"),
        ({"labels": np.full((NUM_ROWS, 2), 7)}, r"labels\[:, 0\]"),
        ({"labels": np.eye(5)[CASE.labels]}, "one-hot"),
        ({"labels": np.zeros((NUM_ROWS, 2), int), "method": "transts"}, "Only method='auto'"),
        ({"percentile": 94}, "no option 'percentile'"),
    ],
)
def test_bad_input_is_named(changes, message):
    with pytest.raises((TypeError, ValueError), match=message):
        tj.fit(**{"logits": CASE.logits, "labels": CASE.labels} | changes)


def test_inference_needs_a_calibrator_that_knows_the_noise():
    trusting = tj.fit(CASE.logits, CASE.labels, method="temperature")
    with pytest.raises(ValueError, match="takes its labels as true"):
        tj.infer_classes(trusting, CASE.logits, CASE.labels)


def test_verified_rows_reveal_wrong_labels_that_the_model_has_learnt():
    def truth(case):
        return np.where(np.arange(len(case.labels)) % 4, case.clean_labels, 0)

    verified = np.where(np.arange(NUM_ROWS) < 200, truth(CASE), -1)
    calibrator = tj.fit(CASE.logits, CASE.labels, verified_labels=verified)
    found, rate = calibrator.findings, np.mean(CASE.labels != truth(CASE))
    assert found.range.noise_rate_low < rate < found.range.noise_rate_high
    assert calibrator.predict_proba(TEST.logits)[:, 0].mean() == pytest.approx(0.4, abs=0.05)
