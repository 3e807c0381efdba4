import flax.linen as nn
import jax
import numpy as np

from transts_jax.models.layers import halve_by_max, halve_by_mean


def test_pooling_matches_flax_on_odd_sides():
    x = np.random.default_rng(0).standard_normal((2, 5, 7, 3), np.float32)
    np.testing.assert_array_equal(jax.jit(halve_by_max)(x), nn.max_pool(x, (2, 2), (2, 2)))
    np.testing.assert_allclose(jax.jit(halve_by_mean)(x), nn.avg_pool(x, (2, 2), (2, 2)), atol=1e-6)
