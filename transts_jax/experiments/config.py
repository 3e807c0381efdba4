"""Every config field, with its default. A file in `configs/` changes a few of them."""

from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder


def default_config() -> ConfigDict:
    """Returns the defaults, locked so that a mistyped field is an error."""
    config = ConfigDict()
    config.seed = 0

    config.data = data = ConfigDict()
    data.name = "digits"
    data.dir = placeholder(str)  # The publisher's files. None downloads them.
    data.val_fraction = 0.1

    config.noise = noise = ConfigDict()
    noise.kind = "symmetric"
    noise.rate = 0.4

    config.model = model = ConfigDict()
    model.name = "mlp"
    model.width = placeholder(int)  # None keeps the network's own.

    config.train = train = ConfigDict()
    train.method = "standard"
    train.epochs = 20
    train.batch_size = 128  # Over all devices.
    train.optimizer = "adam"
    train.learning_rate = 1e-3
    train.momentum = 0.9
    train.weight_decay = 0.0
    train.clip_norm = placeholder(float)
    train.schedule = "constant"
    train.milestones = ()  # Shares of the run at which the "steps" schedule drops.
    train.warmup = 0.0  # A share of the run.

    config.calibrate = calibrate = ConfigDict()
    calibrate.methods = ()  # Empty means all.
    calibrate.percentile = placeholder(float)  # The paper's τ. None follows each class's share.
    calibrate.num_anchors = 10
    calibrate.solver = "newton"
    return config.lock()
