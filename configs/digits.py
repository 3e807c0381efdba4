"""An MLP on scikit-learn's digits with 40% symmetric noise, for a CPU and with no download.

It serves no table of a paper. Use it to try things out:

    python calibrate.py --config=configs/digits.py[:quick]
"""

from ml_collections import ConfigDict

from transts_jax.experiments import default_config, recipes


def get_config(variant: str | None = None) -> ConfigDict:
    config = default_config()
    config.data.name = "digits"
    config.train.epochs = 40
    config.train.batch_size = 64
    return recipes.with_variant(config, variant)
