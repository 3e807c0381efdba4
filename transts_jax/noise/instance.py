"""Noise that depends on the input, not only on its class."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int
from numpy.typing import NDArray

_RATE_SPREAD = 0.1


def instance_dependent_chances(
    key: Array, labels: NDArray[Any], inputs: NDArray[Any], num_classes: int, rate: float
) -> Float[Array, "n k"]:
    """Returns each row's distribution over observed labels (Xia et al., 2020).

    A row's flip rate is normal about `rate`, truncated to [0, 1]. It is spread over the wrong
    classes by the softmax of a random linear map of the input, with one map for each true class.
    The input's scale sets how peaked that softmax is; uint8 pixels are scaled to [0, 1].
    """
    rate_key, map_key = jax.random.split(key)
    limits = (np.array([0, 1]) - rate) / _RATE_SPREAD
    flip_rates = rate + _RATE_SPREAD * jax.random.truncated_normal(
        rate_key, limits[0], limits[1], (len(labels), 1)
    )
    flat = inputs.reshape(len(inputs), -1)
    scale = 255 if flat.dtype == np.uint8 else 1
    scores = np.empty((len(labels), num_classes), np.float32)
    # Class by class, because gathering a map for each row would take N × inputs × K memory.
    for true_class in range(num_classes):
        members = labels == true_class
        weights = jax.random.normal(
            jax.random.fold_in(map_key, true_class), (flat.shape[1], num_classes)
        )
        scores[members] = flat[members].astype(np.float32) / scale @ np.asarray(weights)
    is_true = jax.nn.one_hot(labels, num_classes, dtype=bool)
    return jnp.where(is_true, 1 - flip_rates, flip_rates * jax.nn.softmax(scores, where=~is_true))


def instance_dependent(
    key: Array, labels: NDArray[Any], inputs: NDArray[Any], num_classes: int, rate: float
) -> Int[Array, " n"]:
    """Draws labels from `instance_dependent_chances`."""
    # Truncation would lift a rate of 0 to 8%.
    if rate == 0:
        return jnp.asarray(labels)
    chance_key, draw_key = jax.random.split(key)
    chances = instance_dependent_chances(chance_key, labels, inputs, num_classes, rate)
    return jax.random.categorical(draw_key, jnp.log(chances))
