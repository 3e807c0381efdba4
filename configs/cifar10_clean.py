"""ResNet-50 with the MMCE loss on CIFAR-10, with clean labels.

It serves Figure 7 of the TransTS paper, and no table.

    python calibrate.py --config=configs/cifar10_clean.py[:quick] [--config.data.dir=DIR]
"""

from ml_collections import ConfigDict

from transts_jax.experiments import recipes


def get_config(variant: str | None = None) -> ConfigDict:
    config = recipes.transts_resnet("cifar10")
    config.noise.kind, config.noise.rate = "none", 0.0
    return recipes.with_variant(config, variant)
