import math
from fractions import Fraction

import numpy as np
import pytest
from scipy import special

from tests import reference
from transts_jax.functional import anchor_transition
from transts_jax.transition.anchors import anchor_estimate, anchor_ranks

LOGITS = np.random.default_rng(0).normal(0, 2, (1001, 4)).astype(np.float32)


# With 1,001 rows each of these falls exactly on a data point, where rounding could slip a rank.
@pytest.mark.parametrize("percentile", [30, 80, 94, 97.3, 99.6, 99.9, 100])
def test_matches_the_papers_rule_in_float64(percentile):
    expected = reference.anchor_transition(LOGITS, percentile)
    np.testing.assert_allclose(anchor_transition(LOGITS, percentile), expected, atol=1e-6)


@pytest.mark.parametrize(("percentile", "first"), [(94, 300), (99.6, 20)])
def test_uses_the_ten_ranks_below_the_percentile(percentile, first):
    descending = np.linspace(0.99, 0.01, 5000)
    transition = anchor_transition(np.log(np.c_[descending, 1 - descending]), percentile)
    assert transition[0, 0] == pytest.approx(descending[first : first + 10].mean(), abs=1e-6)


@pytest.mark.parametrize("counts", [[600, 400], [2000, 300, 40, 6], [30] * 100])
def test_the_default_stays_inside_each_class_whatever_its_share(counts):
    transition = reference.skewed_transition(len(counts))
    logits = np.log(np.repeat(transition, counts, axis=0))
    # A float32 sum over 100 classes, if it is not vectorised, is off by up to 100 × 6e-8.
    np.testing.assert_allclose(anchor_transition(logits), transition, atol=6e-6)


def test_ties_at_the_threshold_do_not_push_anchors_out_of_the_class():
    saturated = 200.0 * np.eye(4)[np.arange(400) % 4]
    np.testing.assert_allclose(anchor_transition(saturated, 94), np.eye(4), atol=1e-6)


def test_a_class_that_is_never_predicted_gets_an_identity_row():
    estimate = anchor_estimate(LOGITS - np.array([0, 0, 50, 0]))
    np.testing.assert_array_equal(estimate.support, [10, 10, 0, 10])
    np.testing.assert_array_equal(estimate.transition[2], [0, 0, 1, 0])


def test_fewer_rows_than_anchors():
    transition = anchor_transition(LOGITS[:1], 94)
    np.testing.assert_allclose(transition, special.softmax(LOGITS[[0] * 4], axis=1), atol=1e-6)


@pytest.mark.parametrize("percentile", [None, 90])
def test_weight_zero_drops_the_row(percentile):
    kept = np.arange(1001) % 3 > 0
    masked = anchor_transition(np.where(kept[:, None], LOGITS, np.nan), percentile, weights=kept)
    np.testing.assert_allclose(masked, anchor_transition(LOGITS[kept], percentile), atol=1e-6)


@pytest.mark.parametrize("percentile", ["50", "94", "99.6", "99.96", "100"])
@pytest.mark.parametrize("num_rows", [501, 25_000, 25_001, 2_000_000_001])
def test_the_first_rank_is_exact_for_any_number_of_rows(percentile, num_rows):
    ranks, _ = anchor_ranks(np.int32([num_rows, 0]), float(percentile), 1)
    assert ranks[0, 0] == num_rows - math.ceil(Fraction(percentile) * (num_rows - 1) / 100)
