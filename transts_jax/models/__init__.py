"""Flax networks. Each entry of `MODELS` takes the fields of `Classifier` and its own."""

from collections.abc import Callable
from functools import partial

from transts_jax.core.names import NameTable
from transts_jax.models.base import Classifier, Outputs
from transts_jax.models.plain import MLP, Linear, NPCCifarNetwork, NPCMnistNetwork, SmallCNN
from transts_jax.models.resnet import DenseNet, ImageNetResNet, PreActResNet, ResNet, WideResNet
from transts_jax.models.vit import VisionTransformer

__all__ = ["MODELS", "Classifier", "Outputs"]

MODELS: NameTable[Callable[..., Classifier]] = NameTable(
    "model",
    {
        "linear": Linear,
        "mlp": MLP,
        "cnn": SmallCNN,
        "resnet18": ResNet,
        "resnet34": partial(ResNet, blocks_per_stage=(3, 4, 6, 3)),
        "resnet50": partial(ResNet, blocks_per_stage=(3, 4, 6, 3), bottleneck=True),
        "resnet110": partial(ResNet, blocks_per_stage=(3, 4, 26, 3), bottleneck=True),
        "preact_resnet18": PreActResNet,
        "wide_resnet26_10": WideResNet,
        "densenet121": DenseNet,
        "vit": VisionTransformer,
        "npc_mnist": NPCMnistNetwork,
        "npc_cifar": NPCCifarNetwork,
        "resnet18_imagenet": partial(
            ImageNetResNet, blocks_per_stage=(2, 2, 2, 2), bottleneck=False
        ),
        "resnet50_imagenet": ImageNetResNet,
    },
)
