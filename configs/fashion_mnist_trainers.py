"""A fifth of Fashion-MNIST with 40% symmetric noise, on which to compare training methods.

It serves no table of a paper. `benchmarks/trainers.py` runs it under every method.

    python calibrate.py --config=configs/fashion_mnist_trainers.py --config.train.method=jocor
"""

from ml_collections import ConfigDict

from transts_jax.experiments import default_config, recipes


def get_config(variant: str | None = None) -> ConfigDict:
    config = default_config()
    config.data.name, config.data.max_rows, config.data.val_fraction = "fashion_mnist", 12_000, 0.15
    config.train.epochs = 50
    config.calibrate.methods = ("temperature", "transts", "auto")
    config.npc.enabled = True
    return recipes.with_variant(config, variant)
