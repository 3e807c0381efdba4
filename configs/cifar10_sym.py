"""ResNet-50 with the MMCE loss on CIFAR-10, with 20% symmetric noise.

It serves the column Sym-20 of Tables 2 to 5 of the TransTS paper, and Table 8. Override train.loss
and noise.rate for the other cells.

    python calibrate.py --config=configs/cifar10_sym.py[:quick] [--config.data.dir=DIR]
"""

from ml_collections import ConfigDict

from transts_jax.experiments import recipes


def get_config(variant: str | None = None) -> ConfigDict:
    config = recipes.transts_resnet("cifar10")
    config.noise.kind, config.noise.rate = "symmetric", 0.2
    return recipes.with_variant(config, variant)
