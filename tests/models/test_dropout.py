import jax
import numpy as np

from transts_jax.models.layers import Dropout


def dropped(x, seed=0, train=True):
    rngs = {"dropout": jax.random.key(seed)}
    return np.asarray(Dropout(0.3).apply({}, x, train=train, rngs=rngs))


def test_whole_channels_are_dropped_at_the_rate_and_the_rest_are_scaled_up():
    y = dropped(np.ones((50, 2, 3, 100), np.float32))
    assert (y == y[:, :1, :1]).all()
    np.testing.assert_allclose(np.unique(y), [0, 1 / 0.7], rtol=1e-6)
    assert abs(np.mean(y == 0) - 0.3) < 0.02


def test_masks_differ_by_row_and_by_key_and_evaluation_drops_nothing():
    x = np.ones((50, 2, 3, 100), np.float32)
    assert len(np.unique(dropped(x), axis=0)) == len(x)
    assert not np.array_equal(dropped(x), dropped(x, seed=1))
    assert np.array_equal(dropped(x, train=False), x)
