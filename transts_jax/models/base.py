"""What all networks share."""

from typing import Any, NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float


class Outputs(NamedTuple):
    """A network's float32 logits, and the embedding that its last layer reads."""

    logits: Float[Array, "n k"]
    embedding: Float[Array, "n d"]


class Classifier(nn.Module):
    """A network called as `model(images, train=...) -> Outputs`, with channels last.

    Attributes:
        num_classes: The number of logits.
        dtype: The type of the computation. Parameters and outputs stay float32.
        axis_name: The `pmap` axis across which training shares batch statistics.
    """

    num_classes: int
    dtype: Any = jnp.float32
    axis_name: str | None = None

    @nn.nowrap
    def batch_norm(self, train: bool, name: str | None = None) -> nn.BatchNorm:
        """Batch normalisation with PyTorch's constants, which the papers' recipes assume."""
        return nn.BatchNorm(
            use_running_average=not train,
            momentum=0.9,
            epsilon=1e-5,
            dtype=self.dtype,
            axis_name=self.axis_name,
            name=name,
        )

    @nn.nowrap
    def head(self, embedding: Array) -> Outputs:
        """The last, linear layer."""
        embedding = embedding.astype(jnp.float32)
        return Outputs(nn.Dense(self.num_classes, name="head")(embedding), embedding)


def halve_by_max(x: Float[Array, "n height width channels"]) -> Array:
    """2×2 max pooling. On a CPU its gradient is several times faster than `nn.max_pool`'s."""
    rows, height, width, channels = x.shape
    even = x[:, : height // 2 * 2, : width // 2 * 2]
    return even.reshape(rows, height // 2, 2, width // 2, 2, channels).max(axis=(2, 4))
