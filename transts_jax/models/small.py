"""Networks that train in seconds or minutes on a CPU."""

import flax.linen as nn
from jaxtyping import Array

from transts_jax.models.base import Classifier, Outputs, halve_by_max


class MLP(Classifier):
    """`depth` dense layers of `width` units, with ReLU."""

    width: int = 256
    depth: int = 2

    @nn.compact
    def __call__(self, images: Array, *, train: bool) -> Outputs:
        x = images.reshape(len(images), -1)
        for _ in range(self.depth):
            x = nn.relu(nn.Dense(self.width, dtype=self.dtype)(x))
        return self.head(x)


class SmallCNN(Classifier):
    """Two pooled convolutions of `width` and twice `width` channels, then a dense layer."""

    width: int = 16

    @nn.compact
    def __call__(self, images: Array, *, train: bool) -> Outputs:
        x = images
        for channels in (self.width, 2 * self.width):
            x = nn.relu(halve_by_max(nn.Conv(channels, (3, 3), dtype=self.dtype)(x)))
        x = nn.Dense(8 * self.width, dtype=self.dtype)(x.reshape(len(x), -1))
        return self.head(nn.relu(x))
