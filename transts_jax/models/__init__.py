"""Flax networks. Each entry of `MODELS` takes the fields of `Classifier` and its own."""

from collections.abc import Callable

from transts_jax.core.names import NameTable
from transts_jax.models.base import Classifier, Outputs
from transts_jax.models.resnet import ResNet
from transts_jax.models.small import MLP, SmallCNN

__all__ = ["MODELS", "Classifier", "Outputs"]

MODELS: NameTable[Callable[..., Classifier]] = NameTable(
    "model",
    {
        "mlp": MLP,
        "cnn": SmallCNN,
        "resnet18": ResNet,
    },
)
