"""The TransTS recipe on CIFAR-100N's crowd labels, of which 40% are wrong.

It serves no table of either paper.

    python calibrate.py --config=configs/cifar100n.py[:quick] --config.data.dir=DIR
"""

from ml_collections import ConfigDict

from transts_jax.experiments import recipes


def get_config(variant: str | None = None) -> ConfigDict:
    config = recipes.transts_resnet("cifar100n")
    config.noise.kind, config.noise.rate = "none", 0.0
    return recipes.with_variant(config, variant)
