"""Square convolutions with channels last."""

from functools import partial
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array

from transts_jax.models.layers import Initializer
from transts_jax.models.winograd import TILE, winograd_convolve

# With fewer channels, rearranging the images for a matrix product costs more than it saves.
_WIDE = 64
_COLOURS = 3
_STRIP = 4


def convolve(x: Array, kernel: Array, stride: int, padding: int) -> Array:
    """Cross-correlates images, zero-padded on every side, with a (size, size, in, out) kernel.

    XLA's CPU kernels for the gradients of a convolution are slow, so there the shapes that train
    faster as matrix products are computed that way. GPUs and TPUs always use their own kernels.
    """
    size, _, inputs, outputs = kernel.shape
    if jax.default_backend() == "cpu":
        wide = size == 3 and outputs >= _WIDE
        if size == 1 or (wide and stride > 1):
            return _convolve_windows(x, kernel, stride, padding)
        if wide and inputs >= _WIDE and min(x.shape[1:3]) >= TILE:
            return winograd_convolve(x, kernel, padding)
        if (size, stride, padding) == (3, 1, 1) and inputs <= _COLOURS:
            return _convolve_strips(x, kernel)
    layout = ("NHWC", "HWIO", "NHWC")
    return lax.conv_general_dilated(
        x, kernel, (stride, stride), [(padding, padding)] * 2, dimension_numbers=layout
    )


@partial(jax.jit, static_argnames=("stride", "padding"))
def _convolve_windows(x: Array, kernel: Array, stride: int, padding: int) -> Array:
    """Copies each window into a row, and multiplies the rows by the kernel."""
    size, _, inputs, outputs = kernel.shape
    rows, height, width, _ = x.shape
    down, across = ((side + 2 * padding - size) // stride + 1 for side in (height, width))
    # The stride gets axes of its own, because the gradient of a strided slice is slow.
    reach = (size - 1) // stride
    below = (down + reach) * stride - height - padding
    right = (across + reach) * stride - width - padding
    edges = [(0, 0, 0), (padding, below, 0), (padding, right, 0), (0, 0, 0)]
    x = lax.pad(x, jnp.zeros((), x.dtype), edges)
    x = x.reshape(rows, down + reach, stride, across + reach, stride, inputs)
    offsets = [divmod(offset, stride) for offset in range(size)]
    taps = [x[:, i : i + down, a, j : j + across, b] for i, a in offsets for j, b in offsets]
    windows = jnp.stack(taps, axis=3).reshape(-1, size * size * inputs)
    return (windows @ kernel.reshape(-1, outputs)).reshape(rows, down, across, outputs)


@jax.jit
def _convolve_strips(x: Array, kernel: Array) -> Array:
    """A padded 3×3 convolution that computes 4 neighbouring pixels from each 3×6 window.

    That doubles the arithmetic, but an image's few channels alone make rows too short to copy or
    multiply quickly.
    """
    rows, height, width, inputs = x.shape
    strips = -(-width // _STRIP)
    x = jnp.pad(x, ((0, 0), (1, 1), (1, (strips + 1) * _STRIP - width - 1), (0, 0)))
    x = x.reshape(rows, height + 2, strips + 1, _STRIP * inputs)
    x = jnp.concatenate([x[:, :, :-1], x[:, :, 1:, : 2 * inputs]], axis=-1)
    windows = jnp.concatenate([x[:, i : i + height] for i in range(3)], axis=-1)
    shifted = [
        jnp.pad(kernel, ((0, 0), (j, _STRIP - 1 - j), (0, 0), (0, 0))) for j in range(_STRIP)
    ]
    weights = jnp.concatenate(shifted, axis=-1).reshape(windows.shape[-1], -1)
    y = windows.reshape(-1, len(weights)) @ weights
    return y.reshape(rows, height, strips * _STRIP, -1)[:, :, :width]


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
