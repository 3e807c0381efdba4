"""The parts of the model behind `auto`, against float64 loops."""

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

import transts_jax as tj
from tests import reference
from tests.processes import PROJECT
from transts_jax.calibrators.auto import Votes, confidence, labelling, posterior

MATRIX = reference.skewed_transition(4)


def reference_map(params, row):
    """The formula in the manual, one class at a time."""
    a, b, c, d, e, f, g, h = np.asarray(params["coefficients"], float)
    pair_gaps, class_margins = params["pair_gaps"], params["class_margins"]
    top, gaps = row.argmax(), np.minimum((row.max() - row) / params["scale"], 30)
    shared = c * np.log1p(np.sort(gaps)[1]) + d * np.log(gaps.mean() + 1e-3) + e
    shared += h * np.log(class_margins[top])
    behind = np.zeros(len(row))
    for other in set(range(len(row))) - {top}:
        relative = gaps[other] / np.sqrt(pair_gaps[top, other])
        behind[other] = a * relative + b * np.log1p(relative) + shared
        behind[other] += f * np.log1p(pair_gaps[other, top]) + g * np.log(class_margins[other])
    return special.softmax(-behind)


def test_the_map_follows_its_formula():
    calibrator = tj.load(PROJECT / "tests/stored/calibrators_v1/auto.json")
    logits = np.random.default_rng(0).normal(0, 6, (200, 3))
    expected = np.array([reference_map(calibrator.params, row) for row in logits])
    found, kept = calibrator.predict_proba(logits), expected.argmax(1) == logits.argmax(1)
    assert kept.mean() > 0.7
    np.testing.assert_allclose(found[kept], expected[kept], atol=1e-5)
    own = np.maximum(expected[np.arange(200), logits.argmax(1)], 1 / 3)
    np.testing.assert_allclose(found.max(axis=1), own, atol=1e-5)


@given(seed=st.integers(0, 2**16))
def test_holding_the_top_class_keeps_a_distribution_and_its_confidence(seed):
    rng = np.random.default_rng(seed)
    probs, top = rng.dirichlet(np.full(5, 0.5), 50).astype("f4"), rng.integers(5, size=50)
    held = np.asarray(confidence.hold_top_class(probs, top))
    np.testing.assert_allclose(held.sum(axis=1), 1, atol=1e-5)
    np.testing.assert_allclose(held.max(axis=1), probs[range(50), top].clip(0.2), atol=1e-6)
    np.testing.assert_allclose(held.max(axis=1), held[range(50), top], atol=1e-6)


def test_a_single_vote_has_the_chance_in_its_column_of_the_matrix():
    chances, _ = labelling.row_chances(labelling.noise_of(MATRIX), Votes(np.arange(4)[:, None]))
    np.testing.assert_allclose(chances, MATRIX.T, atol=1e-6)


def test_votes_multiply_with_each_annotators_odds():
    odds, votes = np.array([1, 3, 0.5]), Votes(np.array([[2, 0, -1]]), np.array([[1, 2, 0]]))
    expected = np.ones(4)
    for label, annotator in [(2, 1), (0, 2)]:
        own = np.where(np.eye(4, dtype=bool), MATRIX, odds[annotator] * MATRIX)
        expected *= (own / own.sum(axis=1, keepdims=True))[:, label]
    chances, log_factor = labelling.row_chances(labelling.noise_of(MATRIX, odds), votes)
    np.testing.assert_allclose(chances[0] * np.exp(log_factor[0]), expected, rtol=1e-4)


def test_hundreds_of_votes_do_not_underflow():
    votes = Votes(np.tile([1, 1, 2], (1, 200)))
    chances, _ = labelling.row_chances(labelling.noise_of(MATRIX), votes)
    np.testing.assert_allclose(chances[0], [0, 1, 0, 0], atol=1e-6)


def test_instance_dependent_labels_have_chances_that_sum_to_1():
    probs = np.tile(np.float32([0.5, 0.3, 0.15, 0.05]), (4, 1))
    votes = Votes(np.arange(4)[:, None])
    noise = labelling.noise_of(MATRIX)._replace(instance_noise=0.6)
    chances = labelling.vote_chances(noise, votes, labelling.instance_chances(probs, votes))
    np.testing.assert_allclose(chances[:, 0].sum(axis=0), 1, atol=1e-5)


@pytest.mark.parametrize("mean", [0.001, 0.2, 0.8])
def test_the_rates_of_the_classes_have_the_asked_mean(mean):
    offsets, shares = np.float32([-2, 0, 0.5, 1]), np.float32([0.5, 0.3, 0.1, 0.1])
    rates = np.asarray(labelling.rates_with_mean(mean, offsets, shares), float)
    assert rates @ shares == pytest.approx(mean, rel=1e-3)
    assert np.ptp(special.logit(rates) - offsets) < 1e-4


def test_with_a_known_matrix_the_cost_of_a_row_is_the_shared_likelihood():
    case = reference.plant(600, 4)
    problem = posterior.prepare(
        case.logits, Votes(case.labels[:, None]), np.full(600, -1), np.ones(600), 0
    )
    known = posterior.Given(MATRIX.astype("f4"), *np.float32([-1, 0, 0]))
    position = np.random.default_rng(0).normal(size=sum(x.size for x in problem.steps)).astype("f4")
    (_, by_row), _ = posterior.costs_and_slope(position, problem, known)
    probs = np.asarray(jax.jit(posterior.read)(position, problem, known).probs, float)
    expected = reference.nll(np.log(probs), case.labels, transition=MATRIX)
    assert by_row.mean() == pytest.approx(expected, rel=1e-4)
