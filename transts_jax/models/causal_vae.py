"""The generative half of CausalNL (Yao et al., 2021)."""

import math
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array

from transts_jax.models.base import Classifier

_MOST_LEVELS = 4


class Generated(NamedTuple):
    """The latent's posterior, the image drawn from it, and the logits of its noisy label."""

    mean: Array
    log_variance: Array
    images: Array
    label_logits: Array


class CausalVAE(Classifier):
    """An encoder, a decoder and a noise head. Images run from 0 to 1.

    Each has four levels of stride 2, from `width` channels up, or fewer for images under 17 pixels.
    """

    width: int = 32
    latent_size: int = 25

    @nn.compact
    def __call__(self, images: Array, classes: Array, normal: Array, *, train: bool) -> Generated:
        hidden = self._encode(images, classes, train, "encoder")
        mean, log_variance = jnp.split(
            self.dense(hidden, 2 * self.latent_size, name="latent"), 2, 1
        )
        latent = mean + jnp.exp(log_variance / 2) * normal
        drawn = self._decode(jnp.concatenate([latent, classes], axis=1), images.shape, train)
        hidden = self._encode(drawn, classes, train, "noise")
        return Generated(
            mean, log_variance, drawn, self.dense(hidden, self.num_classes, name="label")
        )

    @nn.nowrap
    def _channels(self, shape: tuple[int, ...]) -> list[int]:
        levels = min(max(math.ceil(math.log2(max(shape[1:3]))) - 1, 1), _MOST_LEVELS)
        return [self.width << level for level in range(levels)]

    @nn.nowrap
    def _activate(self, x: Array, train: bool, name: str) -> Array:
        return nn.leaky_relu(self.batch_norm(x, train=train, name=f"{name}_norm"))

    @nn.nowrap
    def _encode(self, images: Array, classes: Array, train: bool, name: str) -> Array:
        _, height, width, channels = images.shape
        plane = self.dense(classes, height * width, name=f"{name}_plane").reshape(
            -1, height, width, 1
        )
        x = jnp.concatenate([self.dense(images, channels, name=f"{name}_pixels"), plane], axis=-1)
        for level, count in enumerate(self._channels(images.shape)):
            x = self._activate(
                self.conv(x, count, 3, stride=2, name=f"{name}{level}"), train, f"{name}{level}"
            )
        return x.reshape(len(x), -1)

    @nn.nowrap
    def _decode(self, code: Array, shape: tuple[int, ...], train: bool) -> Array:
        *rising, widest = self._channels(shape)
        x = self.dense(code, 4 * widest, name="decoder_input").reshape(-1, 2, 2, widest)
        for level, count in enumerate([*reversed(rising), self.width]):
            x = self._activate(self._double(x, count, f"decoder{level}"), train, f"decoder{level}")
        x = self.conv(x, shape[3], 3, bias=True, name="decoder_output")
        return nn.sigmoid(jax.image.resize(x, shape, "linear"))

    @nn.nowrap
    def _double(self, x: Array, channels: int, name: str) -> Array:
        """A transposed convolution of stride 2 and size 4, without its products with zeros."""
        rows, height, width, _ = x.shape
        padded = jnp.pad(x, ((0, 0), (0, 1), (0, 1), (0, 0)))
        corners = [padded[:, i : i + height, j : j + width] for i in (0, 1) for j in (0, 1)]
        x = self.dense(jnp.concatenate(corners, axis=-1), 4 * channels, bias=False, name=name)
        x = x.reshape(rows, height, width, 2, 2, channels).swapaxes(2, 3)
        return x.reshape(rows, 2 * height, 2 * width, channels)
