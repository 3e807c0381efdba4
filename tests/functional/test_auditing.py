"""The audit in float32, where the host has float64 and SciPy."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special, stats

from transts_jax import functional as fn
from transts_jax.guarantees.arrays import gamma_quantile, sum_by

PROBS = np.tile(np.float32([0.8, 0.2]), (1000, 1))


@pytest.mark.parametrize("level", [0.005, 0.05, 0.95, 0.995])
def test_the_gamma_quantile_matches_scipy(level):
    shapes = np.geomspace(1e-3, 1e6, 200).astype(np.float32)
    errors = jax.jit(gamma_quantile)(shapes, level) - special.gammaincinv(
        shapes.astype(float), level
    )
    assert np.abs(errors / np.sqrt(shapes + 1)).max() < 3e-3


def test_a_sum_of_a_million_rows_keeps_its_digits():
    total = jax.jit(sum_by, static_argnums=2)(jnp.zeros(10**6, int), jnp.full(10**6, 0.9), 1)
    assert total[0] == pytest.approx(9e5, rel=2e-5)


@pytest.mark.slow
def test_with_no_help_from_the_chances_the_interval_is_near_wilsons():
    answers = np.repeat([0, 1, -1], [160, 40, 800])
    wilson = stats.binomtest(160, 200).proportion_ci(0.9, "wilson")
    found = fn.estimate_accuracy(PROBS, fn.RandomSample(answers))
    np.testing.assert_allclose(found, [0.8, *wilson], atol=0.003)


@pytest.mark.slow
@pytest.mark.parametrize(
    "sample",
    [
        fn.RandomSample(np.full(1000, -1), None, np.zeros(1000, int)),
        fn.RandomSample(np.repeat([0, -1], [500, 500]), None, np.repeat([0, 1], [990, 10])),
        fn.RandomSample(np.zeros(1000, int), None, np.full(1000, 16)),
    ],
    ids=["no checks", "an unchecked stratum", "a stratum out of range"],
)
def test_a_sample_that_shows_nothing_promises_nothing(sample):
    assert tuple(fn.estimate_accuracy(PROBS, sample)[1:]) == (0, 1)
    assert not fn.apply_threshold(fn.fit_threshold(PROBS, sample, precision=0.5), PROBS).any()
    assert fn.apply_sets(fn.fit_sets(PROBS, sample, coverage=0.5), PROBS).all()
