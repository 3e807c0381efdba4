import itertools

import numpy as np
import pytest
from scipy import stats

from transts_jax.guarantees import sets, thresholds
from transts_jax.guarantees.intervals import Cells, Checks, Quantity, share_of_two, spread_of


def spread(values, expected, rows, strata=None, weights=None, cells=None, limits=(0, 1)):
    size, rows = len(values), np.asarray(rows)
    strata = np.zeros(size, np.intp) if strata is None else strata
    ends = (np.full(size, limit, float) for limit in limits)
    quantity = Quantity(np.broadcast_to(expected, (1, size)), values[rows] * 1.0, *ends, limits)
    weights = np.ones(size) if weights is None else weights
    cells = cells or Cells(np.zeros(size, np.intp))
    return spread_of(quantity, weights, Checks.of(strata, rows, rows), cells)


def test_over_every_possible_sample_the_mean_and_its_variance_are_unbiased():
    rng, strata = np.random.default_rng(0), np.repeat([0, 1], [5, 4])
    values, wrong_guesses, weights = rng.normal(size=9), rng.normal(size=9), rng.uniform(1, 3, 9)
    samples = itertools.product(
        itertools.combinations(range(5), 2), itertools.combinations(range(5, 9), 3)
    )
    found = [
        spread(values, wrong_guesses, a + b, strata, weights, limits=(-99, 99)) for a, b in samples
    ]
    means = [x.value[0] for x in found]
    assert np.mean(means) == pytest.approx(np.average(values, weights=weights))
    assert np.mean([x.down.variance + x.up.variance for x in found]) == pytest.approx(np.var(means))


@pytest.mark.parametrize("num_right", [100, 170, 196, 200])
@pytest.mark.parametrize("num_rows", [200, 20_000])
def test_with_no_help_from_the_labels_it_is_near_wilsons_interval(num_right, num_rows):
    found = spread(np.arange(num_rows) < num_right, num_right / 200, range(200)).interval(0.9)
    wilson = stats.binomtest(num_right, 200).proportion_ci(0.9, "wilson")
    np.testing.assert_allclose(np.ravel(found), [num_right / 200, *wilson], atol=0.003)


@pytest.mark.parametrize("hidden", [0.002, 0.01, 0.015, 0.03, 0.1])
def test_mistakes_that_the_expectations_rule_out_are_still_covered(hidden):
    rng, held = np.random.default_rng(0), []
    for _ in range(400):
        _, low, high = spread(rng.random(1000) > hidden, 1.0, range(200)).interval(0.9)
        held.append(low[0] <= 1 - hidden <= high[0])
    assert np.mean(held) >= 0.87


def test_good_expectations_narrow_the_interval():
    values = np.random.default_rng(0).random(20_000) < 0.7
    helped, plain = (np.ptp(spread(values, x, range(200)).interval(0.9)) for x in (values, 0.7))
    assert helped < 0.3 * plain


def test_nested_cells_equal_the_rows_that_they_hold():
    rng = np.random.default_rng(0)
    values, expected, groups = rng.random(500) < 0.8, rng.random(500), rng.integers(3, size=500)
    arguments = values, expected, range(100), np.arange(500) % 4, rng.uniform(1, 2, 500)
    nested = spread(*arguments, Cells(groups, 3, nested=True)).interval(0.9)
    plain = spread(*arguments, Cells((groups == 2).astype(int), 2)).interval(0.9)
    np.testing.assert_allclose(np.array(nested)[:, 1], np.array(plain)[:, 0])


def test_a_cell_with_no_checked_row_is_left_wide_open():
    cells = Cells((np.arange(1000) >= 900).astype(int), 3)
    value, low, high = spread(np.arange(1000) % 5 > 0, 0.8, range(100), cells=cells).interval(0.9)
    assert (low[1:].tolist(), high[1:].tolist()) == ([0, 0], [1, 1])
    assert np.isnan(value[2])


def test_missing_answers_widen_the_interval_to_every_way_of_filling_them():
    values = (np.random.default_rng(0).random(2000) < 0.8).astype(float)
    is_open = np.arange(2000) < 10
    _, low, high = spread(np.where(is_open, np.nan, values), 0.8, range(200)).interval(0.9)
    ends = [spread(np.where(is_open, x, values), 0.8, range(200)).interval(0.9) for x in (0, 1)]
    assert (low, high) == (ends[0][1], ends[1][2])


def test_a_share_of_two_counts_is_near_wilsons_interval():
    rows = np.arange(1000)
    cells, values = Cells((rows < 100).astype(int), 2), (rows < 80) | (rows >= 980)
    found = share_of_two(spread(values, 0.1, rows, cells=cells), 0.9)
    wilson = stats.binomtest(80, 100).proportion_ci(0.9, "wilson")
    np.testing.assert_allclose(found, [0.8, *wilson], atol=0.012)


@pytest.mark.parametrize(("precision", "needed"), [(0.9, 22), (0.95, 45), (0.99, 230)])
def test_a_precision_needs_about_as_many_flawless_checks_as_the_exact_test(precision, needed):
    def passes(count):
        right = spread(np.ones(100_000), 1.0, range(count))
        return thresholds.last_safe(right, np.ones(1), precision, 0.9) >= 0

    assert not passes(needed - 1)
    assert passes(needed + 2)


def test_a_threshold_stops_at_the_first_failure_even_if_precision_recovers():
    rows = np.arange(10_000)
    right = spread(
        (rows < 1000) | (rows >= 1300), 1.0, rows, cells=Cells(rows // 500, 20, nested=True)
    )
    assert right.value[-1] > 0.96
    claimed = np.where(np.arange(20) == 0, 1.0, 0.5)
    assert thresholds.last_safe(right, claimed, 0.95, 0.9) == 1


def test_cutoffs_lie_between_distinct_confidences():
    confidence = np.repeat(np.float32([0.5, 0.75, 1]), [3, 4, 5])
    cutoffs, cells = thresholds.candidates(confidence)
    assert cutoffs.tolist() == [0.875, 0.625, 0]
    assert cells.total(np.ones(12)).tolist() == [5, 9, 12]


@pytest.mark.parametrize("per_class", [False, True])
def test_with_every_row_checked_a_cutoff_is_the_quantile_of_the_true_classes(per_class):
    rng, rows = np.random.default_rng(0), np.arange(3000)
    probs = rng.dirichlet([2, 1, 0.3], 3000).astype("f4")
    truth = (rng.random((3000, 1)) > probs.cumsum(axis=1)[:, :-1]).sum(axis=1)
    checks = Checks.of(np.zeros(3000, int), rows, truth)
    cutoffs = sets.coverages(probs, probs[::-1], np.ones(3000), checks, per_class).cutoffs(0.9)
    groups = [truth == index for index in range(3)] if per_class else [truth >= 0]
    for cutoff, group in zip(cutoffs, groups, strict=True):
        assert 0.9 - 1e-6 <= np.mean(probs[rows, truth][group] >= cutoff) < 0.906
