"""The ViT with the MMCE loss on CIFAR-10, with 40% uneven noise.

It serves the ViT column Asym-40 of Tables 3 to 5 of the TransTS paper. The paper gives no optimiser
for the ViT in particular, so AdamW and the warm-up are this project's choice.

    python calibrate.py --config=configs/cifar10_vit_asym.py[:quick] [--config.data.dir=DIR]
"""

from ml_collections import ConfigDict

from transts_jax.experiments import recipes


def get_config(variant: str | None = None) -> ConfigDict:
    config = recipes.transts_vit("cifar10")
    config.noise.kind, config.noise.rate = "uneven", 0.4
    train = config.train
    train.optimizer, train.learning_rate, train.weight_decay = "adamw", 5e-4, 0.05
    train.schedule, train.warmup = "cosine", 10 / 350
    return recipes.with_variant(config, variant)
