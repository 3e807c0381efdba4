import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from transts_jax.guarantees import sampling

NOTHING = np.zeros(0, np.intp)


def strata_of(num_rows, count, seed=0, spread=0.0):
    rng = np.random.default_rng(seed)
    chance_right, weights = rng.beta(0.5, 0.1, num_rows), rng.lognormal(0, spread, num_rows)
    return (
        sampling.stratify(chance_right, chance_right > 0.9, weights, count),
        chance_right,
        weights,
    )


@given(
    st.integers(2, 80), st.integers(0, 60), st.integers(0, 60), st.floats(0, 3), st.integers(0, 9)
)
def test_two_rounds_draw_distinct_rows_and_leave_no_stratum_without_a_variance(
    first, second, spare, spread, seed
):
    strata, *_ = strata_of(first + second + spare, sampling.num_strata(first), seed, spread)
    rng = np.random.default_rng(seed)
    rows = sampling.draw(strata, NOTHING, first, rng)
    assert np.all(np.bincount(strata.of_rows[rows]) >= np.minimum(strata.sizes, 2))
    rows = np.append(rows, sampling.draw(strata, rows, second, rng))
    assert len(set(rows)) == first + second
    np.testing.assert_array_equal(
        np.bincount(strata.of_rows[rows]), sampling.allocate(strata, first + second)
    )


def test_after_two_rounds_each_row_is_drawn_as_often_as_its_recorded_chance():
    (strata, *_), rng, counts = strata_of(60, 3), np.random.default_rng(0), np.zeros(60)
    for _ in range(2000):
        rows = sampling.draw(strata, NOTHING, 12, rng)
        counts[np.append(rows, sampling.draw(strata, rows, 9, rng))] += 1
    chances = (sampling.allocate(strata, 21) / strata.sizes)[strata.of_rows]
    np.testing.assert_allclose(counts / 2000, chances, atol=0.04)


def test_rounding_in_the_fit_changes_few_of_the_drawn_rows():
    strata, chance_right, weights = strata_of(5000, 16)
    rounded = chance_right * np.random.default_rng(1).uniform(1 - 1e-5, 1, 5000)
    moved = sampling.stratify(rounded, chance_right > 0.9, weights, 16)
    assert np.sum(moved.of_rows != strata.of_rows) > 100
    first, second = (
        sampling.draw(x, NOTHING, 200, np.random.default_rng(0)) for x in (strata, moved)
    )
    assert np.isin(first, second).mean() > 0.8


def test_doubtful_and_heavy_rows_are_favoured_but_sure_ones_keep_a_chance():
    strata, chance_right, _ = strata_of(5000, 16)
    chances = (sampling.allocate(strata, 200) / strata.sizes)[strata.of_rows]
    sure, doubtful = chances[chance_right > 0.999], chances[np.abs(chance_right - 0.5) < 0.1]
    assert doubtful.mean() > 1.5 * sure.mean()
    assert sure.min() > 0.7 * 200 / 5000
    strata, _, weights = strata_of(5000, 16, spread=1.5)
    chances = (sampling.allocate(strata, 200) / strata.sizes)[strata.of_rows]
    assert chances[weights > 10].mean() > 10 * chances[weights < 0.5].mean()


def test_the_worst_forecast_of_a_uniform_plan_is_that_of_counting():
    strata, chance_right, _ = strata_of(100_000, 1)
    counting = 1.645 * np.sqrt(chance_right.mean() * (1 - chance_right.mean()) / 1000)
    forecast = sampling.forecast(strata, 1000, 0.9)
    assert forecast.at_worst == pytest.approx(1.645 * np.sqrt(0.25 / 1000), rel=0.02)
    assert forecast.likely < 0.8 * counting
