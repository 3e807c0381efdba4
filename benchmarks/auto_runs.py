"""Trains the small networks on whose predictions `auto` is measured: about 25 minutes on 2 cores.

    python benchmarks/auto_runs.py [--fashion DIR] [--cifar DIR] [--out runs/auto]

CIFAR-10N needs `CIFAR-10_human.pt` in the CIFAR folder.
"""

import argparse
from pathlib import Path

from ml_collections import ConfigDict

from transts_jax.experiments import default_config
from transts_jax.experiments.run import train

# Data, network, noise, rate and epochs. The long runs memorise their labels.
RUNS = [
    ("digits", "mlp", "symmetric", 0.3, 40),
    ("fashion_mnist", "mlp", "symmetric", 0.2, 60),
    ("fashion_mnist", "mlp", "symmetric", 0.6, 8),
    ("fashion_mnist", "mlp", "instance_dependent", 0.3, 8),
    ("fashion_mnist", "mlp", "pair_flip", 0.3, 40),
    ("fashion_mnist", "mlp", "asymmetric", 0.3, 8),
    ("fashion_mnist", "mlp", "none", 0.0, 40),
    ("fashion_mnist", "cnn", "uneven", 0.4, 6),
    ("fashion_mnist", "cnn", "instance_dependent", 0.2, 14),
    ("fashion_mnist", "cnn", "sridn", 0.2, 6),
    ("cifar10", "cnn", "symmetric", 0.2, 10),
    ("cifar10", "cnn", "asymmetric", 0.4, 8),
    ("cifar10n", "cnn", "none", 0.0, 10),
    ("cifar100", "cnn", "symmetric", 0.3, 10),
]


def config_of(number: int, fashion: str | None, cifar: str | None) -> ConfigDict:
    data, model, noise, rate, epochs = RUNS[number]
    config = default_config()
    config.seed = 100 + number
    config.data.name, config.model.name = data, model
    config.data.dir = {"fashion_mnist": fashion, "digits": None}.get(data, cifar)
    config.noise.kind, config.noise.rate, config.noise.classifier_epochs = noise, rate, 3
    config.train.epochs = epochs
    config.estimator.separate = False
    if data.startswith("cifar"):
        config.data.flip = True
        config.train.learning_rate, config.train.schedule = 3e-3, "cosine"
    if data == "cifar10n":
        config.data.label_set = "random1"
    return config


def name_of(number: int) -> str:
    data, model, noise, rate, _ = RUNS[number]
    return f"{data}_{model}" + (f"_{noise}{100 * rate:.0f}" if rate else "")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--fashion", help="the folder of Fashion-MNIST; without it, a download")
    parser.add_argument("--cifar", help="the folder of CIFAR-10, CIFAR-100 and CIFAR-10N")
    parser.add_argument("--out", type=Path, default=Path("runs/auto"))
    args = parser.parse_args()
    for number in range(len(RUNS)):
        train(config_of(number, args.fashion, args.cifar), args.out / name_of(number))


if __name__ == "__main__":
    main()
