"""TransTS at 11 percentiles τ, on the built-in example or any scores: no training, no download.

It serves the form of Table 8 of the TransTS paper. The last command is that table's own setting.

    python calibrate.py --config=configs/tau_sweep.py[:quick] [--scores=FILE.npz]
    python calibrate.py --config=configs/cifar10_sym.py --config.sweep.default_percentiles
"""

from ml_collections import ConfigDict

from transts_jax.experiments import default_config, recipes


def get_config(variant: str | None = None) -> ConfigDict:
    config = default_config()
    config.calibrate.example = True
    config.calibrate.methods = ("temperature", "transts")
    config.sweep.default_percentiles = True
    return recipes.with_variant(config, variant)
