"""An ImageNet ResNet-50, fine-tuned on the noisy labels of Clothing1M.

It serves the cross-entropy row of the NPC slides' table of real noise.

    python calibrate.py --config=configs/clothing1m.py[:quick] --config.data.dir=DIR
"""

from ml_collections import ConfigDict

from transts_jax.experiments import recipes


def get_config(variant: str | None = None) -> ConfigDict:
    config = recipes.pretrained_resnet("clothing1m")
    config.data.mean, config.data.std = (0.6959, 0.6537, 0.6371), (0.3113, 0.3192, 0.3214)
    config.train.epochs = 10
    return recipes.with_variant(config, variant)
