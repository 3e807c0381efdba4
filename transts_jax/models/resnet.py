"""Residual networks (He et al., 2016) with the stem for small images."""

import flax.linen as nn
from jaxtyping import Array

from transts_jax.models.base import Classifier, Outputs


class ResNet(Classifier):
    """Stages of basic blocks. Each after the first halves the image and doubles the channels."""

    blocks_per_stage: tuple[int, ...] = (2, 2, 2, 2)
    width: int = 64

    @nn.compact
    def __call__(self, images: Array, *, train: bool) -> Outputs:
        def conv_norm(x: Array, channels: int, size: int, stride: int = 1) -> Array:
            conv = nn.Conv(
                channels, (size, size), stride, size // 2, use_bias=False, dtype=self.dtype
            )
            return self.batch_norm(train)(conv(x))

        x = nn.relu(conv_norm(images, self.width, 3))
        for stage, num_blocks in enumerate(self.blocks_per_stage):
            channels = self.width * 2**stage
            for block in range(num_blocks):
                stride = 2 if stage > 0 and block == 0 else 1
                y = conv_norm(nn.relu(conv_norm(x, channels, 3, stride)), channels, 3)
                x = nn.relu(y + (x if x.shape == y.shape else conv_norm(x, channels, 1, stride)))
        return self.head(x.mean(axis=(1, 2)))
