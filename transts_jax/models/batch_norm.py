"""Batch normalisation (Ioffe and Szegedy, 2015), with PyTorch's constants."""

from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array

DECAY = 0.9
EPSILON = 1e-5


class BatchNorm(nn.Module):
    """Normalises the last axis. It has the variables and the results of `nn.BatchNorm`.

    It is applied as one product and one sum per channel, so that the gradient keeps only the
    input. `nn.BatchNorm` keeps the centred input too, which costs memory and time.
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
