"""TransTS by kind and rate of noise: 12 MLPs on scikit-learn's digits, with no download.

It serves no table of a paper, but is a small version of the noise columns of TransTS's Table 3.

    python calibrate.py --config=configs/noise_sweep.py[:quick]
"""

from ml_collections import ConfigDict

from transts_jax.experiments import default_config, recipes


def get_config(variant: str | None = None) -> ConfigDict:
    config = default_config()
    config.data.name = "digits"
    # A tenth of the digits would leave each class fewer rows than it has anchors.
    config.data.val_fraction = 0.25
    config.train.epochs, config.train.batch_size = 40, 64
    config.calibrate.methods = ("temperature", "transts")
    config.sweep.noise_kind = ("symmetric", "pair_flip", "instance_dependent")
    config.sweep.noise_rate = (0.2, 0.4)
    config.sweep.seed = (0, 1)
    return recipes.with_variant(config, variant)
