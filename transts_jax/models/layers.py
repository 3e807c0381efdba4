"""The layers and the initial weights that the papers' recipes assume, which are PyTorch's."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from transts_jax.models import cpu_convolutions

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
    # Numbers are drawn as a vector and then reshaped, which XLA compiles in half the time.
    bound = fan_in**-0.5
    return jax.random.uniform(key, (math.prod(shape),), dtype, -bound, bound).reshape(shape)


DECAY = 0.9
EPSILON = 1e-5


class BatchNorm(nn.Module):
    """Batch normalisation (Ioffe and Szegedy, 2015) of the last axis, with PyTorch's constants.

    It has the variables and the results of `nn.BatchNorm`, but is applied as one product and one
    sum per channel, so that the gradient keeps only the input. `nn.BatchNorm` keeps the centred
    input too, which costs memory and time.
    """

    axis_name: str | None = None
    dtype: Any = jnp.float32

    @nn.compact
    def __call__(self, x: Array, *, train: bool) -> Array:
        shape = x.shape[-1:]
        scale = self.param("scale", nn.initializers.ones, shape, jnp.float32)
        bias = self.param("bias", nn.initializers.zeros, shape, jnp.float32)
        running_mean = self.variable("batch_stats", "mean", jnp.zeros, shape, jnp.float32)
        running_variance = self.variable("batch_stats", "var", jnp.ones, shape, jnp.float32)

        x = x.astype(jnp.float32)
        mean, variance = running_mean.value, running_variance.value
        if train:
            mean, variance = self._batch_statistics(x)
            if not self.is_initializing():
                running_mean.value = DECAY * running_mean.value + (1 - DECAY) * mean
                running_variance.value = DECAY * running_variance.value + (1 - DECAY) * variance
        slope = scale * lax.rsqrt(variance + EPSILON)
        return (x * slope + (bias - mean * slope)).astype(self.dtype)

    @nn.nowrap
    def _batch_statistics(self, x: Array) -> tuple[Array, Array]:
        axes = tuple(range(x.ndim - 1))
        moments = jnp.stack([x.mean(axes), jnp.square(x).mean(axes)])
        if self.axis_name is not None and not self.is_initializing():
            moments = lax.pmean(moments, self.axis_name)
        mean, mean_square = moments
        return mean, jnp.maximum(mean_square - jnp.square(mean), 0)


class Dropout(nn.Module):
    """Drops entries of the last axis: units of a dense layer, or whole channels of an image.

    Every device must get the same "dropout" key. A row's mask follows from that key and the
    row's place in the whole batch, so it does not depend on the number of devices.
    """

    rate: float
    axis_name: str | None = None

    def __call__(self, x: Array, *, train: bool) -> Array:
        if not train:
            return x
        key = self.make_rng("dropout")
        first_row = 0 if self.axis_name is None else lax.axis_index(self.axis_name) * len(x)
        shape = (*[1] * (x.ndim - 2), x.shape[-1])

        def draw(row: Array) -> Array:
            return jax.random.bernoulli(jax.random.fold_in(key, row), 1 - self.rate, shape)

        return jnp.where(jax.vmap(draw)(first_row + jnp.arange(len(x))), x / (1 - self.rate), 0)


def _windows(x: Float[Array, "n height width channels"]) -> Array:
    """Cuts images into 2×2 windows. An odd last row or column is dropped, as in PyTorch."""
    rows, height, width, channels = x.shape
    even = x[:, : height // 2 * 2, : width // 2 * 2]
    return even.reshape(rows, height // 2, 2, width // 2, 2, channels)


def halve_by_max(x: Float[Array, "n height width channels"]) -> Array:
    """Max pooling. On a CPU its gradient is several times faster than `nn.max_pool`'s."""
    return _windows(x).max(axis=(2, 4))


def halve_by_mean(x: Float[Array, "n height width channels"]) -> Array:
    """Average pooling."""
    return _windows(x).mean(axis=(2, 4))


def convolve(x: Array, kernel: Array, stride: int, padding: int) -> Array:
    """Cross-correlates images, zero-padded on every side, with a (size, size, in, out) kernel."""
    on_cpu = jax.default_backend() == "cpu"
    if on_cpu and (faster := cpu_convolutions.replacement(x, kernel, stride, padding)):
        return faster(x, kernel, stride, padding)
    layout = ("NHWC", "HWIO", "NHWC")
    return lax.conv_general_dilated(
        x, kernel, (stride, stride), [(padding, padding)] * 2, dimension_numbers=layout
    )


class Conv(nn.Module):
    """A convolution with `nn.Conv`'s parameters. It has a bias if `bias_init` is given."""

    channels: int
    size: int
    stride: int
    padding: int
    kernel_init: Initializer
    bias_init: Initializer | None = None
    dtype: Any = jnp.float32

    @nn.compact
    def __call__(self, x: Array) -> Array:
        shape = (self.size, self.size, x.shape[-1], self.channels)
        kernel = self.param("kernel", self.kernel_init, shape, jnp.float32)
        y = convolve(x.astype(self.dtype), kernel.astype(self.dtype), self.stride, self.padding)
        if self.bias_init is None:
            return y
        return y + self.param("bias", self.bias_init, (self.channels,), jnp.float32).astype(y.dtype)
