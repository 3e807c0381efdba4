"""A small head on your own features or embeddings, as (N, D) arrays in an .npz file.

It serves no table of a paper. docs/features.md names the arrays.

    python calibrate.py --config=configs/features.py[:quick] --config.data.dir=FILE.npz
"""

from ml_collections import ConfigDict

from transts_jax.experiments import default_config, recipes


def get_config(variant: str | None = None) -> ConfigDict:
    config = default_config()
    config.data.name = "npz"
    config.noise.kind, config.noise.rate = "none", 0.0
    config.model.name = "linear"

    train = config.train
    train.epochs, train.batch_size = 20, 128
    train.optimizer, train.learning_rate, train.weight_decay = "adamw", 0.01, 0.3
    train.schedule = "cosine"
    # Fitting every calibrator would take far longer than training the head.
    config.calibrate.methods = ("temperature", "transts", "auto")
    return recipes.with_variant(config, variant)
