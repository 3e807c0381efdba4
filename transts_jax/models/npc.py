"""The two classifiers of the paper on Noisy Prediction Calibration (Bae et al., 2022)."""

import flax.linen as nn
from jaxtyping import Array

from transts_jax.models.base import Classifier, Outputs
from transts_jax.models.pooling import halve_by_max

DROPOUT_RATE = 0.3


class NPCMnistNetwork(Classifier):
    """Two convolutions with no pooling, then dense layers with no activation between them."""

    width: int = 8

    @nn.compact
    def __call__(self, images: Array, *, train: bool) -> Outputs:
        self.check_images(images)
        x = nn.relu(self.conv(images, self.width, 3, bias=True, name="conv1"))
        x = self.batch_norm(x, train=train, name="norm1")
        x = nn.tanh(self.conv(x, 2 * self.width, 3, bias=True, name="conv2"))
        x = self.dense(x.reshape(len(x), -1), 98 * self.width, name="dense1")
        x = self.dropout(x, DROPOUT_RATE, train=train, name="dropout")
        return self.head(self.dense(x, 32 * self.width, name="dense2"))


class NPCCifarNetwork(Classifier):
    """Three stages of three convolutions. The first two are pooled; the last is not padded."""

    width: int = 128

    @nn.compact
    def __call__(self, images: Array, *, train: bool) -> Outputs:
        # Two halvings must leave the 7 pixels that three unpadded convolutions consume.
        self.check_images(images, smallest=28)
        x = images
        for stage, multiples in enumerate([(1, 1, 1), (2, 2, 2), (4, 2, 1)], start=1):
            pooled = stage < 3
            for layer, multiple in enumerate(multiples, start=1):
                name = f"stage{stage}_conv{layer}"
                x = self.conv(x, multiple * self.width, 3, padded=pooled, bias=True, name=name)
                x = self.batch_norm(x, train=train, name=f"stage{stage}_norm{layer}")
                x = nn.leaky_relu(x, 0.01)
            if pooled:
                name = f"stage{stage}_dropout"
                x = self.dropout(halve_by_max(x), DROPOUT_RATE, train=train, name=name)
        return self.head(x.mean(axis=(1, 2)))
