"""ResNet-50 with the MMCE loss on ANIMAL-10N, of which about 8% is mislabelled.

It serves Table 6 of the TransTS paper.

    python calibrate.py --config=configs/animal10n.py[:quick] --config.data.dir=DIR
"""

from ml_collections import ConfigDict

from transts_jax.experiments import recipes


def get_config(variant: str | None = None) -> ConfigDict:
    config = recipes.transts_resnet("animal10n")
    config.noise.kind, config.noise.rate = "none", 0.0
    return recipes.with_variant(config, variant)
