"""Networks with skip connections: ResNets (He et al., 2016) and DenseNet (Huang et al., 2017)."""

from collections.abc import Iterator

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array

from transts_jax.models.base import Classifier, Outputs
from transts_jax.models.layers import Initializer, halve_by_mean, normal_by_fan_out, pytorch_kernel


def _blocks(blocks_per_stage: tuple[int, ...], width: int) -> Iterator[tuple[str, int, int]]:
    """Yields the name, channels and stride of each block."""
    for stage, num_blocks in enumerate(blocks_per_stage):
        for block in range(num_blocks):
            stride = 2 if stage > 0 and block == 0 else 1
            yield f"stage{stage + 1}_block{block + 1}", width * 2**stage, stride


class ResNet(Classifier):
    """Stages of residual blocks. Each after the first halves the image and doubles the channels.

    The stem is the one for small images: a 3×3 convolution, with no pooling.
    """

    blocks_per_stage: tuple[int, ...] = (2, 2, 2, 2)
    bottleneck: bool = False
    width: int = 64
    kernel_init: Initializer = pytorch_kernel

    @nn.compact
    def __call__(self, images: Array, *, train: bool) -> Outputs:
        self.check_images(images)
        x = self._stem(images, train)
        for name, channels, stride in _blocks(self.blocks_per_stage, self.width):
            x = self._block(x, channels, stride, train, name)
        return self.head(x.mean(axis=(1, 2)))

    @nn.nowrap
    def _stem(self, images: Array, train: bool) -> Array:
        return nn.relu(self._conv_norm(images, self.width, 3, 1, train, "stem_{}"))

    @nn.nowrap
    def _block(self, x: Array, channels: int, stride: int, train: bool, name: str) -> Array:
        if self.bottleneck:
            layers = [(channels, 1, 1), (channels, 3, stride), (4 * channels, 1, 1)]
        else:
            layers = [(channels, 3, stride), (channels, 3, 1)]
        y = x
        for number, layer in enumerate(layers, start=1):
            y = self._conv_norm(y, *layer, train, f"{name}_{{}}{number}")
            y = nn.relu(y) if number < len(layers) else y
        if x.shape != y.shape:
            x = self._conv_norm(x, y.shape[-1], 1, stride, train, f"{name}_shortcut_{{}}")
        return nn.relu(x + y)

    @nn.nowrap
    def _conv_norm(
        self, x: Array, channels: int, size: int, stride: int, train: bool, template: str
    ) -> Array:
        name = template.format("conv")
        x = self.conv(x, channels, size, stride=stride, kernel_init=self.kernel_init, name=name)
        return self.batch_norm(x, train=train, name=template.format("norm"))


class ImageNetResNet(ResNet):
    """ResNet-50 by default, with the stem for large images, which quarters their sides."""

    blocks_per_stage: tuple[int, ...] = (3, 4, 6, 3)
    bottleneck: bool = True

    @nn.nowrap
    def _stem(self, images: Array, train: bool) -> Array:
        x = nn.relu(self._conv_norm(images, self.width, 7, 2, train, "stem_{}"))
        return nn.max_pool(x, (3, 3), (2, 2), ((1, 1), (1, 1)))


class WideResNet(ResNet):
    """WRN-26-10 as Mukhoti et al. (2020) train it: with post-activation blocks."""

    blocks_per_stage: tuple[int, ...] = (4, 4, 4)
    width: int = 160
    kernel_init: Initializer = normal_by_fan_out

    @nn.nowrap
    def _stem(self, images: Array, train: bool) -> Array:
        return nn.relu(self._conv_norm(images, min(16, self.width), 3, 1, train, "stem_{}"))


class PreActResNet(Classifier):
    """Basic blocks that normalise and activate before each convolution, not after it."""

    blocks_per_stage: tuple[int, ...] = (2, 2, 2, 2)
    width: int = 64

    @nn.compact
    def __call__(self, images: Array, *, train: bool) -> Outputs:
        def activate(x: Array, name: str) -> Array:
            return nn.relu(self.batch_norm(x, train=train, name=name))

        self.check_images(images)
        x = self.conv(images, self.width, 3, name="stem_conv")
        for name, channels, stride in _blocks(self.blocks_per_stage, self.width):
            active = activate(x, f"{name}_norm1")
            y = self.conv(active, channels, 3, stride=stride, name=f"{name}_conv1")
            y = self.conv(activate(y, f"{name}_norm2"), channels, 3, name=f"{name}_conv2")
            if x.shape != y.shape:
                x = self.conv(active, channels, 1, stride=stride, name=f"{name}_shortcut_conv")
            x = x + y
        return self.head(activate(x, "final_norm").mean(axis=(1, 2)))


class DenseNet(Classifier):
    """Stages of layers that each append half of `width` channels to all the earlier ones.

    The stem is the one for small images.
    """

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
