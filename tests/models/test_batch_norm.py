import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from transts_jax.models.layers import BatchNorm


@pytest.mark.parametrize("train", [True, False])
def test_outputs_statistics_and_gradients_match_flax(train):
    rng = np.random.default_rng(0)
    x = rng.normal(1, 2, (4, 3, 3, 5)).astype(np.float32)
    scale, bias, mean, variance = rng.uniform(0.5, 2, (4, 5)).astype(np.float32)

    def results(layer, **mode):
        def objective(params, x):
            variables = {"params": params, "batch_stats": {"mean": mean, "var": variance}}
            y, changed = layer.apply(variables, x, mutable="batch_stats", **mode)
            return jnp.sin(y).sum(), (y, changed)

        gradients = jax.jit(jax.grad(objective, (0, 1), has_aux=True))
        return jax.tree.leaves(gradients({"scale": scale, "bias": bias}, x))

    expected = results(nn.BatchNorm(momentum=0.9, epsilon=1e-5), use_running_average=not train)
    for pair in zip(results(BatchNorm(), train=train), expected, strict=True):
        np.testing.assert_allclose(*pair, atol=2e-5)
