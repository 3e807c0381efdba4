"""A small CNN on Fashion-MNIST with 40% symmetric noise: minutes on a CPU.

It serves no table of a paper. The built-in example holds its scores.

    python calibrate.py --config=configs/fashion_mnist_sym.py[:quick] [--config.data.dir=DIR]
"""

from ml_collections import ConfigDict

from transts_jax.experiments import default_config, recipes


def get_config(variant: str | None = None) -> ConfigDict:
    config = default_config()
    config.data.name = "fashion_mnist"
    config.model.name = "cnn"
    config.train.epochs = 15
    return recipes.with_variant(config, variant)
