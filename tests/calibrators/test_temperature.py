import math
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests import reference
from transts_jax.functional import anchor_transition, fit_temperature

CASE = reference.plant()


@pytest.mark.parametrize("planted", [0.5, 2.0, 7.0])
def test_recovers_a_planted_temperature_through_a_skewed_matrix(planted):
    case = reference.plant(40_000, 5, planted)
    fit = fit_temperature(case.logits, case.labels, case.transition)
    assert fit.converged
    assert not fit.at_bound
    assert fit.temperature == pytest.approx(planted, rel=0.05)
    assert fit_temperature(case.logits, case.labels).temperature > 2 * planted
    assert fit_temperature(case.logits, case.labels, case.transition.T).temperature > 1.2 * planted


@pytest.mark.parametrize("solver", ["newton", "grid"])
def test_the_identity_gives_temperature_scaling(solver):
    plain = fit_temperature(CASE.logits, CASE.labels, solver=solver)
    through = fit_temperature(CASE.logits, CASE.labels, np.eye(5), solver=solver)
    assert through.temperature == pytest.approx(float(plain.temperature), rel=1e-5)


@pytest.mark.parametrize("transition", [None, CASE.transition])
def test_float32_matches_float64(transition):
    fit = fit_temperature(CASE.logits, CASE.labels, transition)
    expected = reference.best_temperature(CASE.logits, CASE.labels, transition)
    assert fit.temperature == pytest.approx(expected, rel=1e-4)


def test_the_grid_is_the_papers():
    case = reference.plant(300, 3)
    grid = np.arange(1, 1001) / 10
    losses = [reference.nll(case.logits, case.labels, t, case.transition) for t in grid]
    fit = fit_temperature(case.logits, case.labels, case.transition, solver="grid")
    assert fit.temperature == np.float32(grid[np.argmin(losses)])
    assert fit.num_steps == 1000


@pytest.mark.slow
@given(st.integers(0, 2**16), st.floats(0.05, 60), st.floats(0, 0.7), st.booleans())
def test_newton_is_never_worse_than_the_grid(seed, planted, assumed_rate, use_matrix):
    case = reference.plant(300, 3, planted, seed)
    transition = reference.skewed_transition(3, assumed_rate) if use_matrix else None
    fast = fit_temperature(case.logits, case.labels, transition)
    grid = fit_temperature(case.logits, case.labels, transition, solver="grid")
    assert fast.converged
    assert fast.loss <= grid.loss + 1e-5


@pytest.mark.parametrize("wrong_when_sure", [9, 14])
def test_finds_the_deeper_of_two_basins(wrong_when_sure):
    # Rows with a small margin want a low temperature, and rows with a large one a high one.
    margins = np.r_[np.full(40, 0.5), np.full(40, 40.0)]
    labels = np.r_[np.arange(40) < 8, np.arange(40) < wrong_when_sure].astype(int)
    logits, transition = np.c_[margins, np.zeros(80)], np.array([[0.9, 0.1], [0.15, 0.85]])
    losses = [reference.nll(logits, labels, t, transition) for t in np.geomspace(0.1, 100, 200)]
    assert np.sum(np.diff(np.sign(np.diff(losses))) > 0) == 2
    expected = reference.best_temperature(logits, labels, transition)
    assert (expected < 1) == (wrong_when_sure == 9)
    assert fit_temperature(logits, labels, transition).temperature == pytest.approx(expected, 1e-3)


@pytest.mark.parametrize("solver", ["newton", "grid"])
@pytest.mark.parametrize("transition", [None, CASE.transition])
@pytest.mark.parametrize(("pick", "bound"), [(np.argmax, 0.1), (np.argmin, 100)])
def test_reports_a_bound(solver, transition, pick, bound):
    fit = fit_temperature(CASE.logits, pick(CASE.logits, axis=1), transition, solver=solver)
    assert fit.at_bound
    assert fit.temperature == np.float32(bound)


def test_wider_bounds_reach_huge_logits():
    small = fit_temperature(CASE.logits, CASE.labels, CASE.transition)
    huge = fit_temperature(1e4 * CASE.logits, CASE.labels, CASE.transition, bounds=(1.0, 1e6))
    assert huge.temperature == pytest.approx(1e4 * float(small.temperature), rel=1e-4)


def test_whole_weights_repeat_rows():
    counts = np.random.default_rng(0).integers(0, 3, 2000)
    logits, labels = np.repeat(CASE.logits, counts, axis=0), np.repeat(CASE.labels, counts)
    weighted = fit_temperature(CASE.logits, CASE.labels, CASE.transition, weights=counts)
    expected = fit_temperature(logits, labels, CASE.transition)
    assert weighted.temperature == pytest.approx(float(expected.temperature), rel=1e-4)


@pytest.mark.parametrize("solver", ["newton", "grid"])
def test_vmap_over_percentiles_equals_a_loop_and_traces_once(solver):
    traces = []

    def transts(percentile):
        traces.append(percentile)
        transition = anchor_transition(CASE.estimator_logits, percentile)
        return fit_temperature(CASE.logits, CASE.labels, transition, solver=solver).temperature

    batched, percentiles = jax.jit(jax.vmap(transts)), jnp.array([88.0, 94.0, 100.0])
    batched(percentiles - 1)
    together = batched(percentiles)
    assert len(traces) == 1
    np.testing.assert_allclose(together, [transts(p) for p in percentiles], rtol=1e-4)


@pytest.mark.parametrize("solver", ["newton", "grid"])
def test_builds_no_array_much_larger_than_the_logits(solver):
    def transts(logits, labels):
        return fit_temperature(logits, labels, anchor_transition(logits), solver=solver)

    program = jax.jit(transts).lower(jnp.zeros((1000, 50)), jnp.zeros(1000, int)).as_text()
    shapes = re.findall(r"tensor<((?:\d+x)+)", program)
    assert max(math.prod(map(int, shape.split("x")[:-1])) for shape in shapes) <= 8 * 1000 * 50


@pytest.mark.slow
@pytest.mark.parametrize("x64", [False, True])
def test_holds_under_strict_rank_promotion_and_in_64_bit_mode(x64):
    with jax.numpy_rank_promotion("raise"), jax.enable_x64(x64):
        transition = anchor_transition(CASE.estimator_logits, 94)
        for matrix in (transition, None):
            fit = fit_temperature(CASE.logits, CASE.labels, matrix, weights=np.ones(2000))
            expected = reference.best_temperature(CASE.logits, CASE.labels, matrix)
            assert fit.temperature == pytest.approx(expected, rel=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("masked", [False, True])
def test_unusual_first_rows_do_not_mislead_a_large_fit(masked):
    case = reference.plant(2500, 100)
    labels = np.r_[case.logits[:300].argmax(axis=1), case.labels[300:]]
    kept = np.arange(2500) >= 300 * masked
    expected = reference.best_temperature(case.logits[kept], labels[kept])
    found = fit_temperature(case.logits, labels, weights=kept).temperature
    assert found == pytest.approx(expected, rel=1e-4)
