import jax.numpy as jnp
import numpy as np
import pytest

from transts_jax.training.network import create_optimizer, create_schedule


@pytest.mark.parametrize(("epochs", "drops"), [(350, (150, 250)), (7, (3, 5))])
def test_milestones_scale_with_the_run(epochs, drops):
    schedule = create_schedule(
        "steps", 0.1, epochs=epochs, steps_per_epoch=10, milestones=(150 / 350, 250 / 350)
    )
    steps = [10 * drops[0] - 1, 10 * drops[0], 10 * drops[1] - 1, 10 * drops[1]]
    np.testing.assert_allclose([schedule(step) for step in steps], [0.1, 0.01, 0.01, 0.001], 1e-5)


def test_cosine_follows_the_warmup():
    schedule = create_schedule("cosine", 1.0, epochs=10, steps_per_epoch=10, warmup=0.2)
    rates = [schedule(step) for step in (0, 20, 60, 100)]
    np.testing.assert_allclose(rates, [1 / 21, 1, 0.5, 0], atol=1e-6)


def test_sgd_clips_then_decays_then_adds_momentum():
    optimizer = create_optimizer("sgd", lambda _: 0.1, weight_decay=0.5, clip_norm=2.0)
    params, grads = jnp.array([2.0, 0.0]), jnp.array([30.0, 40.0])
    first, state = optimizer.update(grads, optimizer.init(params), params)
    second, _ = optimizer.update(grads, state, params)
    np.testing.assert_allclose([first, second], -0.1 * np.outer([1, 1.9], [2.2, 1.6]), 1e-6)
