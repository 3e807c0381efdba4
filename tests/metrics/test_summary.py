import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import transts_jax as tj
from tests import reference
from transts_jax.core.binning import equal_width_bins
from transts_jax.metrics import ece


def predictions(seed, num_rows=300, concentration=0.3):
    rng = np.random.default_rng(seed)
    probs = rng.dirichlet(np.full(4, concentration), num_rows).astype(np.float32) + 1e-20
    return probs, rng.integers(0, 4, num_rows)


@given(st.integers(0, 2**16), st.sampled_from([7, 300, 301]), st.floats(0.02, 3))
def test_float32_matches_float64(seed, num_rows, concentration):
    probs, labels = predictions(seed, num_rows, concentration)
    expected, found = reference.metrics(probs, labels), tj.evaluate(probs, labels)
    assert {name: found[name] for name in expected} == pytest.approx(expected, rel=1e-5, abs=1e-6)


def test_a_worked_example_with_scores_on_the_edges():
    confidence, correct = np.array([0.25, 0.5, 0.625, 0.75, 1]), np.array([0, 1, 1, 1, 0])
    assert ece(confidence, correct, np.ones(5), num_bins=2) == pytest.approx(0.125)


def test_bins_close_on_the_right_and_hold_0_and_1():
    edges = (np.arange(16) / 15).astype(np.float32)
    np.testing.assert_array_equal(equal_width_bins(edges, 15), [0, *range(15)])


def test_uniform_predictions():
    found = tj.evaluate(np.full((8, 4), 0.25), np.arange(8) % 4)
    assert (found["nll"], found["brier"], found["ece"]) == pytest.approx((np.log(4), 0.75, 0))


def test_whole_weights_repeat_rows():
    probs, labels = predictions(0)
    counts = np.random.default_rng(1).integers(0, 3, 300)
    expected = tj.evaluate(np.repeat(probs, counts, axis=0), np.repeat(labels, counts))
    found = tj.evaluate(probs, labels, weights=counts)
    # Repeated rows pass for a larger sample, which leaves less bias to remove.
    for name in ("debiased_ece", "debiased_rms_error"):
        assert found.pop(name) < expected.pop(name)
    assert found == pytest.approx(expected, abs=1e-6)


def test_a_million_rows_keep_their_digits():
    found = tj.evaluate(np.full(10**6, 0.9), np.arange(10**6) % 10 < 7)
    assert (found["ece"], found["adaptive_ece"]) == pytest.approx((0.2, 0.2), abs=1e-5)


def test_a_label_of_probability_zero_gives_a_finite_nll():
    assert tj.evaluate([[1.0, 0.0]], [1])["nll"] == pytest.approx(87.34, abs=0.01)
