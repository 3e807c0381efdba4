"""Choosing a method when the readings of the labels differ."""

import numpy as np
import pytest
from scipy import special

from transts_jax import report
from transts_jax.comparison.choice import choose, choose_at_ends
from transts_jax.report.verdict import verdict


def losses(scatter=0.0, **means):
    rng = np.random.default_rng(0)
    noise = {name: scatter * rng.permutation(np.linspace(-1, 1, 400)) for name in means}
    return {name: np.array(mean)[:, None] + noise[name] for name, mean in means.items()}


def test_the_choice_does_well_under_every_reading():
    found = losses(none=[0.30, 0.28, 0.26], bold=[0.36, 0.24, 0.15], mild=[0.31, 0.25, 0.18])
    assert choose(found, "none") == "mild"
    assert choose_at_ends(found, "none") == ("none", "bold")


def test_readings_that_agree_give_one_choice():
    found = losses(none=[0.3, 0.3], good=[0.2, 0.1])
    assert (choose(found, "none"), choose_at_ends(found, "none")) == ("good", None)


@pytest.mark.parametrize(("scatter", "expected"), [(0.01, "other"), (0.5, "none")])
def test_a_lead_that_chance_explains_does_not_count(scatter, expected):
    assert choose(losses(scatter, none=[0.30], other=[0.29]), "none") == expected


@pytest.mark.slow
def test_a_wrong_class_balance_is_seen_although_its_top_label_is_calibrated():
    rng = np.random.default_rng(0)
    log_odds = rng.normal(-4, 1.5, 10_000)
    labels = (rng.random(10_000) < special.expit(log_odds)).astype(int)
    found = report.compare(log_odds + 3.5, labels, methods=["temperature", "auto"])
    assert found.recommended.method == found.results[0].method == "auto"
    assert found.recommended.metrics["brier"] < found.by_method["temperature"].metrics["brier"] / 3
    assert "the predicted class can change" in verdict(found)["What should be used?"]


def test_the_verdict_gives_both_readings_where_they_change_the_advice():
    rng = np.random.default_rng(0)
    log_odds = rng.uniform(-1.4, 1.4, 10_000)
    labels = (rng.random(10_000) < special.expit(log_odds)).astype(int)
    found = report.compare(log_odds, labels, methods="auto")
    advice = verdict(found)["What should be used?"]
    assert "If the labels are clean, keep the scores as they are; if about" in advice
    assert "wrong, use auto. Checking the true class of some rows would settle it." in advice


def test_a_map_of_the_top_label_alone_can_be_recommended():
    rng = np.random.default_rng(0)
    log_odds = rng.normal(0, 1.5, 2000)
    labels = (rng.random(2000) < special.expit(log_odds)).astype(int)
    found = report.compare(5 * log_odds, labels, methods="spline", clean_labels=True)
    assert found.recommended.method == "spline"
