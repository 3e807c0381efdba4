"""ResNet-50 with the MMCE loss on CIFAR-100, with 40% uneven noise.

It serves the column Asym-40 of Tables 3 to 5 of the TransTS paper. Override train.loss and
noise.rate for the other cells. docs/noise.md says why the paper's "Asym" is taken to be uneven
noise.

    python calibrate.py --config=configs/cifar100_asym.py[:quick] [--config.data.dir=DIR]
"""

from ml_collections import ConfigDict

from transts_jax.experiments import recipes


def get_config(variant: str | None = None) -> ConfigDict:
    config = recipes.transts_resnet("cifar100")
    config.noise.kind, config.noise.rate = "uneven", 0.4
    return recipes.with_variant(config, variant)
