"""Square convolutions with channels last."""

from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from jax import lax
from jax.nn.initializers import Initializer
from jaxtyping import Array


def convolve(x: Array, kernel: Array, stride: int, padding: int) -> Array:
    """Cross-correlates images, zero-padded on every side, with a (size, size, in, out) kernel."""
    return lax.conv_general_dilated(
        x,
        kernel,
        (stride, stride),
        [(padding, padding)] * 2,
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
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
