"""NPC on an MLP that has memorised 20% symmetric noise in Fashion-MNIST: minutes on a CPU.

It has the noise of the NPC paper's table, with a smaller network and this project's prior.

    python calibrate.py --config=configs/fashion_mnist_npc.py[:quick] [--config.data.dir=DIR]
"""

from ml_collections import ConfigDict

from transts_jax.experiments import default_config, recipes


def get_config(variant: str | None = None) -> ConfigDict:
    config = default_config()
    config.data.name = "fashion_mnist"
    config.noise.rate = 0.2
    config.train.epochs = 60
    config.npc.enabled = True
    return recipes.with_variant(config, variant)
