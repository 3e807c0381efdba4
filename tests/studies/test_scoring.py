"""What a study measures, against the same quantities worked out directly."""

import numpy as np
import pytest
from scipy.special import softmax

import transts_jax as tj
from transts_jax.experiments import default_config
from transts_jax.experiments.example import load_example
from transts_jax.studies.scoring import Request, score

SCORES = load_example()


def outcome_of(calibrator, val_rows=None):
    ((_, outcome),) = score([Request(default_config(), calibrator, val_rows)], SCORES, None)
    return outcome


def test_the_measures_of_the_validation_rows():
    values = outcome_of("uncalibrated").values
    probs = softmax(SCORES.val_logits.astype(float), axis=1)
    wrong = SCORES.val_labels != SCORES.val_clean_labels
    of_true, of_given = (
        probs[wrong, x[wrong]] for x in (SCORES.val_clean_labels, SCORES.val_labels)
    )
    test_probs = softmax(SCORES.test_logits.astype(float), axis=1)
    accuracy = np.mean(test_probs.argmax(axis=1) == SCORES.test_labels)
    expected = {
        "true_class_prob": of_true.mean(),
        "wrong_label_nll": -np.log(of_given).mean(),
        "entropy": -(probs * np.log(probs)).sum(axis=1).mean(),
        "overconfidence": test_probs.max(axis=1).mean() - accuracy,
    }
    assert {name: values[name] for name in expected} == pytest.approx(expected, abs=1e-4)


@pytest.mark.slow
def test_val_rows_shortens_the_fit_and_the_clean_fit_that_it_is_compared_with():
    values = outcome_of("oracle_true_transition", 500).values
    logits, matrix = SCORES.val_logits[:500], SCORES.true_transition
    noisy = tj.fit(logits, SCORES.val_labels[:500], method="temperature", transition=matrix)
    clean = tj.fit(logits, SCORES.val_clean_labels[:500], method="temperature")
    assert values["temperature"] == pytest.approx(noisy.temperature)
    gap = abs(noisy.temperature / clean.temperature - 1)
    assert values["temperature_gap"] == pytest.approx(gap)
    assert values["matrix_error"] == pytest.approx(0, abs=1e-6)


@pytest.mark.slow
def test_the_stored_matrix_and_its_error_are_those_of_the_estimate():
    outcome = outcome_of("transts")
    estimate = tj.estimate_transition(SCORES.val_estimator_logits)
    error = np.diag(estimate).mean() - np.diag(SCORES.true_transition).mean()
    assert abs(error) > 1e-3
    assert outcome.values["matrix_error"] == pytest.approx(error, abs=1e-5)
    np.testing.assert_allclose(outcome.transition, estimate, atol=1e-5)


@pytest.mark.slow
def test_a_request_that_fails_leaves_the_others():
    requests = [Request(default_config(), "temperature", rows) for rows in (10**6, 500)]
    failed, scored = dict(score(requests, SCORES, None)).values()
    assert (failed.values, "validation rows" in failed.notes[0]) == ({}, True)
    assert "ece" in scored.values


@pytest.mark.slow
def test_options_reach_the_method_and_its_key():
    plain, top = (
        Request(default_config(), "histogram", None, x) for x in (None, {"top_label": True})
    )
    found = dict(score([plain, top], SCORES, None))
    assert "nll" in found[plain.key].values
    assert "nll" not in found[top.key].values


def test_both_spellings_of_a_name_share_an_outcome():
    for method in ("vector", "npc_frozen"):
        noise, auto = (Request(default_config(), f"{method}+{x}") for x in ("noise", "auto"))
        noise.check()
        assert (noise.key, noise.corrects_classes) == (auto.key, auto.corrects_classes)
