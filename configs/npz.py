"""A small CNN on your own images and labels, in an .npz file.

It serves no table of a paper. docs/data.md names the arrays.

    python calibrate.py --config=configs/npz.py[:quick] --config.data.dir=FILE.npz
"""

from ml_collections import ConfigDict

from transts_jax.experiments import default_config, recipes


def get_config(variant: str | None = None) -> ConfigDict:
    config = default_config()
    config.data.name = "npz"
    config.noise.kind, config.noise.rate = "none", 0.0
    config.model.name = "cnn"
    return recipes.with_variant(config, variant)
