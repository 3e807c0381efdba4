import jax
import jax.numpy as jnp
import numpy as np

from transts_jax.core import lbfgs


def minimise(function, start, max_steps=200):
    start, memory = np.array(start, np.float32), lbfgs.Memory.empty(len(start))
    return jax.jit(
        lambda: lbfgs.minimise(lambda x: (function(x), x), start, memory, 1e-8, max_steps)
    )()


def rosenbrock(x):
    return 100 * (x[1] - x[0] ** 2) ** 2 + (1 - x[0]) ** 2


def test_finds_the_end_of_a_curved_valley():
    end = minimise(rosenbrock, [-1.2, 1], 2000)
    assert end.converged
    np.testing.assert_allclose(end.position, 1, atol=0.01)
    np.testing.assert_array_equal(end.details, end.position)


def test_retreats_from_where_the_function_is_undefined():
    end = minimise(lambda x: jnp.sum(30 * x - jnp.log(x)), [1, 2])
    np.testing.assert_allclose(end.position, 1 / 30, rtol=0.02)


def test_says_when_it_ran_out_of_steps():
    end = minimise(rosenbrock, [-1.2, 1], 5)
    assert (end.converged, end.num_steps) == (False, 5)
