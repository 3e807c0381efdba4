"""Densely connected networks (Huang et al., 2017) with the stem for small images."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array

from transts_jax.models.base import Classifier, Outputs
from transts_jax.models.pooling import halve_by_mean


class DenseNet(Classifier):
    """Stages of layers that each append half of `width` channels to all the earlier ones."""

    layers_per_stage: tuple[int, ...] = (6, 12, 24, 16)
    width: int = 64

    @nn.compact
    def __call__(self, images: Array, *, train: bool) -> Outputs:
        def activate(x: Array, name: str) -> Array:
            return nn.relu(self.batch_norm(x, train=train, name=name))

        self.check_images(images, smallest=2 ** (len(self.layers_per_stage) - 1))
        growth = max(1, self.width // 2)
        x = self.conv(images, self.width, 3, name="stem_conv")
        for stage, num_layers in enumerate(self.layers_per_stage, start=1):
            for layer in range(1, num_layers + 1):
                name = f"stage{stage}_layer{layer}"
                y = self.conv(activate(x, f"{name}_norm1"), 4 * growth, 1, name=f"{name}_conv1")
                y = self.conv(activate(y, f"{name}_norm2"), growth, 3, name=f"{name}_conv2")
                x = jnp.concatenate([x, y], axis=-1)
            if stage < len(self.layers_per_stage):
                x = activate(x, f"transition{stage}_norm")
                # Pooling commutes with a 1×1 convolution, and leaves it a quarter of the work.
                x = self.conv(halve_by_mean(x), x.shape[-1] // 2, 1, name=f"transition{stage}_conv")
        return self.head(activate(x, "final_norm").mean(axis=(1, 2)))
