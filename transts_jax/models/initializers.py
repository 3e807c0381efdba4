"""The initial weights that the papers' recipes assume.

Numbers are drawn as a vector and then reshaped, which XLA compiles in half the time.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
from jaxtyping import Array

Initializer = Callable[[Array, Sequence[int], Any], Array]


def pytorch_kernel(key: Array, shape: Sequence[int], dtype: Any) -> Array:
    """PyTorch's default: uniform on ±1/sqrt(fan-in). The last axis holds the outputs."""
    return _uniform(key, shape, dtype, fan_in=math.prod(shape[:-1]))


def pytorch_bias(fan_in: int) -> Initializer:
    """PyTorch's default for the bias of a layer: the same range as its kernel's."""
    return partial(_uniform, fan_in=fan_in)


def normal_by_fan_out(key: Array, shape: Sequence[int], dtype: Any) -> Array:
    """Normal with variance 2/fan-out, for a kernel whose last axes are inputs and outputs."""
    fan_out = math.prod(shape) / shape[-2]
    return (2 / fan_out) ** 0.5 * jax.random.normal(key, (math.prod(shape),), dtype).reshape(shape)


def _uniform(key: Array, shape: Sequence[int], dtype: Any, *, fan_in: int) -> Array:
    bound = fan_in**-0.5
    return jax.random.uniform(key, (math.prod(shape),), dtype, -bound, bound).reshape(shape)
