"""An ImageNet ResNet-50, fine-tuned on the noisy labels of Food-101.

It serves the cross-entropy row of the NPC slides' table of real noise.

    python calibrate.py --config=configs/food101.py[:quick] [--config.data.dir=DIR]
"""

from ml_collections import ConfigDict

from transts_jax.experiments import recipes


def get_config(variant: str | None = None) -> ConfigDict:
    config = recipes.pretrained_resnet("food101")
    config.train.epochs = 100
    return recipes.with_variant(config, variant)
