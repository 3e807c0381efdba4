"""Networks that train in seconds or minutes on a CPU. They have Flax's initialisation."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array

from transts_jax.models.base import Classifier, Outputs
from transts_jax.models.convolution import Conv
from transts_jax.models.pooling import halve_by_max


class _SmallClassifier(Classifier):
    @nn.nowrap
    def head(self, embedding: Array) -> Outputs:
        embedding = embedding.astype(jnp.float32)
        return Outputs(nn.Dense(self.num_classes, name="head")(embedding), embedding)


class MLP(_SmallClassifier):
    """`depth` dense layers of `width` units, with ReLU."""

    width: int = 256
    depth: int = 2

    @nn.compact
    def __call__(self, images: Array, *, train: bool) -> Outputs:
        x = images.reshape(len(images), -1)
        for layer in range(self.depth):
            x = nn.relu(nn.Dense(self.width, dtype=self.dtype, name=f"Dense_{layer}")(x))
        return self.head(x)


class SmallCNN(_SmallClassifier):
    """Two pooled convolutions of `width` and twice `width` channels, then a dense layer."""

    width: int = 16

    @nn.compact
    def __call__(self, images: Array, *, train: bool) -> Outputs:
        self.check_images(images, smallest=4)
        x = images
        for layer, channels in enumerate((self.width, 2 * self.width)):
            conv = Conv(
                channels,
                size=3,
                stride=1,
                padding=1,
                kernel_init=nn.initializers.lecun_normal(),
                bias_init=nn.initializers.zeros_init(),
                dtype=self.dtype,
                name=f"Conv_{layer}",
            )
            x = nn.relu(halve_by_max(conv(x)))
        x = nn.Dense(8 * self.width, dtype=self.dtype, name="Dense_0")(x.reshape(len(x), -1))
        return self.head(nn.relu(x))
