"""What all networks share."""

from typing import Any, NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from transts_jax.models.layers import (
    BatchNorm,
    Conv,
    Dropout,
    Initializer,
    pytorch_bias,
    pytorch_kernel,
)


class Outputs(NamedTuple):
    """A network's float32 logits, and the embedding that its last layer reads."""

    logits: Float[Array, "n k"]
    embedding: Float[Array, "n d"]


class Classifier(nn.Module):
    """A network called as `model(images, train=...) -> Outputs`, with channels last.

    One that can do without images is called in the same way on features, of shape (rows, D).

    Its methods add layers with PyTorch's constants and initialisation, which the papers' recipes
    assume. Checkpoints store the layers' names, so a name must never change.

    Attributes:
        num_classes: The number of logits.
        dtype: The type of the computation. Parameters, statistics and outputs stay float32.
        axis_name: The `pmap` axis across which training shares batch statistics.
    """

    num_classes: int
    dtype: Any = jnp.float32
    axis_name: str | None = None

    def __post_init__(self) -> None:
        for field, least in (("width", 1), ("depth", 0)):
            if (value := getattr(self, field, least)) < least:
                raise ValueError(f"A network's {field} must be at least {least}, not {value}.")
        super().__post_init__()

    @nn.nowrap
    def check_images(self, images: Array, smallest: int = 1) -> None:
        """Raises unless this is a batch of images whose sides have at least `smallest` pixels."""
        if images.ndim != 4:
            raise ValueError(
                f"Expected images of shape (rows, height, width, channels), got {images.shape}."
            )
        height, width = images.shape[1:3]
        if min(height, width) < smallest:
            raise ValueError(
                f"{type(self).__name__} needs images of at least {smallest}×{smallest} pixels, "
                f"got {height}×{width}. Choose another network."
            )

    @nn.nowrap
    def conv(
        self,
        x: Array,
        channels: int,
        size: int,
        *,
        name: str,
        stride: int = 1,
        padded: bool = True,
        bias: bool = False,
        kernel_init: Initializer = pytorch_kernel,
    ) -> Array:
        """A convolution. It pads both sides alike; "SAME" would shift the image at stride 2."""
        padding = size // 2 if padded else 0
        bias_init = pytorch_bias(size * size * x.shape[-1]) if bias else None
        layer = Conv(channels, size, stride, padding, kernel_init, bias_init, self.dtype, name=name)
        return layer(x)

    @nn.nowrap
    def dense(self, x: Array, units: int, *, name: str, bias: bool = True) -> Array:
        """A linear layer on the last axis."""
        # As one matrix, the input needs no transposed copy for the gradient on a CPU.
        y = _pytorch_dense(x.reshape(-1, x.shape[-1]), units, bias, self.dtype, name)
        return y.reshape(*x.shape[:-1], units)

    @nn.nowrap
    def batch_norm(self, x: Array, *, train: bool, name: str) -> Array:
        """Batch normalisation, over the rows of all devices."""
        return BatchNorm(self.axis_name, self.dtype, name=name)(x, train=train)

    @nn.nowrap
    def dropout(self, x: Array, rate: float, *, train: bool, name: str) -> Array:
        """Drops units, or whole channels of an image."""
        return Dropout(rate, self.axis_name, name=name)(x, train=train)

    @nn.nowrap
    def head(self, embedding: Array) -> Outputs:
        """The last, linear layer."""
        embedding = embedding.astype(jnp.float32)
        logits = _pytorch_dense(embedding, self.num_classes, True, jnp.float32, "head")
        return Outputs(logits, embedding)


def _pytorch_dense(x: Array, units: int, bias: bool, dtype: Any, name: str) -> Array:
    bias_init = pytorch_bias(x.shape[-1])
    layer = nn.Dense(units, bias, dtype, kernel_init=pytorch_kernel, bias_init=bias_init, name=name)
    return layer(x)
