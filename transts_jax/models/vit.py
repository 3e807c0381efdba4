"""The vision transformer (Dosovitskiy et al., 2021), at the size of the TransTS paper."""

import math

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from transts_jax.models.base import Classifier, Outputs

PATCH_SIZE = 4
NUM_HEADS = 8


class VisionTransformer(Classifier):
    """`depth` pre-norm blocks on a class token and 4×4 patches.

    Tokens and feed-forward layers both have `width` units. A width that 8 does not divide gets
    4, 2 or 1 attention heads.
    """

    width: int = 512
    depth: int = 6

    @nn.compact
    def __call__(self, images: Array, *, train: bool) -> Outputs:
        self.check_images(images, smallest=PATCH_SIZE)
        x = self.dense(_patches(images), self.width, name="patch_embedding")
        small = nn.initializers.normal(0.02)
        token = self.param("class_token", small, (self.width,), jnp.float32)
        x = jnp.concatenate([jnp.broadcast_to(token, (len(x), 1, self.width)), x], axis=1)
        # The sums along the residual path stay float32, as under PyTorch's autocast.
        x = x + self.param("position_embedding", small, x.shape[1:], jnp.float32)
        for block in range(1, self.depth + 1):
            name = f"block{block}"
            y = self._layer_norm(x, f"{name}_norm1")
            # The head reads only the class token, so the last block need not update the patches.
            updated = 1 if block == self.depth else x.shape[1]
            x = x[:, :updated] + self._attention(y[:, :updated], y, name)
            y = self.dense(self._layer_norm(x, f"{name}_norm2"), self.width, name=f"{name}_dense1")
            x = x + self.dense(nn.gelu(y, approximate=False), self.width, name=f"{name}_dense2")
        return self.head(self._layer_norm(x[:, 0], "final_norm"))

    @nn.nowrap
    def _layer_norm(self, x: Array, name: str) -> Array:
        return nn.LayerNorm(epsilon=1e-5, dtype=self.dtype, name=name)(x)

    @nn.nowrap
    def _attention(self, readers: Array, tokens: Array, name: str) -> Array:
        num_heads = math.gcd(NUM_HEADS, self.width)

        def project(x: Array, role: str) -> Array:
            y = self.dense(x, self.width, bias=False, name=f"{name}_{role}")
            return y.reshape(*y.shape[:2], num_heads, -1)

        mixed = nn.dot_product_attention(
            project(readers, "query"),
            project(tokens, "key"),
            project(tokens, "value"),
            force_fp32_for_softmax=True,
        )
        return self.dense(mixed.reshape(readers.shape), self.width, name=f"{name}_output")


def _patches(images: Array) -> Float[Array, "n tokens pixels"]:
    rows, height, width, channels = images.shape
    if height % PATCH_SIZE or width % PATCH_SIZE:
        raise ValueError(
            f"VisionTransformer needs images whose sides are multiples of {PATCH_SIZE}, "
            f"got {height}×{width}. Choose another network."
        )
    grid = images.reshape(rows, height // PATCH_SIZE, PATCH_SIZE, width // PATCH_SIZE, -1)
    return grid.swapaxes(2, 3).reshape(rows, -1, PATCH_SIZE**2 * channels)
