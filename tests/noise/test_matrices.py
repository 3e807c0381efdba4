import functools

import jax
import numpy as np
import pytest

from transts_jax.noise import matrices

KEY = jax.random.key(0)
SUPERCLASSES = np.array([0, 1, 0, 2, 1, 0, 1, 1, 0, 3])


@pytest.mark.parametrize(
    "build",
    [
        functools.partial(matrices.symmetric, 10),
        functools.partial(matrices.symmetric_inclusive, 10),
        functools.partial(matrices.uneven, KEY, 10),
        functools.partial(matrices.pair_flip, 10),
        functools.partial(matrices.block_cycle, 10),
        functools.partial(matrices.superclass_cycle, SUPERCLASSES),
        functools.partial(matrices.superclass_uniform, SUPERCLASSES),
    ],
    ids=lambda build: build.func.__name__,
)
def test_rows_are_distributions_at_traced_rates(build):
    clean, noisy, full = stack = np.asarray(jax.jit(jax.vmap(build))(np.float32([0, 0.4, 1])))
    assert (stack >= 0).all()
    np.testing.assert_allclose(stack.sum(axis=2), 1, atol=1e-6)
    np.testing.assert_array_equal(clean, np.eye(10))
    np.testing.assert_allclose(noisy, 0.6 * clean + 0.4 * full, atol=1e-6)


@pytest.mark.parametrize("num_classes", [3, 10, 100])
def test_uneven_noise(num_classes):
    build = jax.jit(lambda key: matrices.uneven(key, num_classes, 0.4))
    transition = np.asarray(build(KEY))
    wrong = transition[~np.eye(num_classes, dtype=bool)]
    np.testing.assert_allclose(np.diag(transition), 0.6, atol=1e-6)
    assert 0 < wrong.min() < wrong.max() < 0.4
    assert not np.allclose(transition, transition.T, rtol=0.1)
    assert not np.allclose(transition, build(jax.random.key(1)), rtol=0.1)
    # The mean probability of a wrong label, which the paper finds close to the symmetric one.
    assert (wrong**2).sum() / wrong.sum() == pytest.approx(0.4 / (num_classes - 1), rel=0.15)
