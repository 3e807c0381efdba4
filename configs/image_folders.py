"""An ImageNet ResNet-50, fine-tuned on your own images, with a folder for each class.

It serves no table of a paper. docs/data.md shows the layouts.

    python calibrate.py --config=configs/image_folders.py[:quick] --config.data.dir=DIR
"""

from ml_collections import ConfigDict

from transts_jax.experiments import recipes


def get_config(variant: str | None = None) -> ConfigDict:
    config = recipes.pretrained_resnet("image_folders")
    config.train.epochs = 10
    config.train.learning_rate, config.train.schedule, config.train.warmup = 3e-4, "cosine", 0.05
    return recipes.with_variant(config, variant)
