"""Fashion-MNIST with 20% symmetric noise, stopped early as in the NPC paper.

It serves the rows Early Stop and Early Stop with NPC.

    python calibrate.py --config=configs/fashion_mnist_npc_early_stop.py[:quick]
"""

from ml_collections import ConfigDict

from transts_jax.experiments import recipes


def get_config(variant: str | None = None) -> ConfigDict:
    config = recipes.npc_paper("fashion_mnist")
    config.data.val_fraction = 0.1
    config.train.method = "early_stopping"
    config.method.patience, config.method.keep = 1, "last"
    config.estimator.separate = False
    return recipes.with_variant(config, variant)
