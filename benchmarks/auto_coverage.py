"""How often the 90% intervals of `auto` and of `evaluate(transition=)` hold the truth.

python benchmarks/auto_coverage.py [--draws 20]
"""

import argparse
import itertools
import warnings

import numpy as np
from planted import draw
from scipy.special import softmax

import transts_jax as tj
from transts_jax.noise import matrices

NUM_ROWS, NUM_CLASSES = 5000, 10
METRICS = ["accuracy", "ece", "nll", "brier"]
NOISES = {"symmetric": (0.1, 0.5), "pair_flip": (0.1, 0.4)}


def clusters(rng, num_rows, strength, _):
    """A network trained on clean labels, whose classes are Gaussian clusters."""
    clean, separation = rng.integers(NUM_CLASSES, size=num_rows), 2.5 + 1.5 * strength
    features = rng.normal(size=(num_rows, NUM_CLASSES)) + separation * np.eye(NUM_CLASSES)[clean]
    return 1.5 * separation * features, clean


def independent(rng, num_rows, strength, _):
    """A network trained on clean labels, with independent logits and many near ties."""
    logits = (3 + 3 * strength) * rng.normal(size=(num_rows, NUM_CLASSES))
    return 2 * logits, draw(rng, softmax(logits, axis=1))


def learnt_noise(rng, num_rows, strength, transition):
    """A network that has learnt the noise: it gives the chances of the noisy labels."""
    logits, clean = clusters(rng, num_rows, strength, None)
    return np.log(softmax(logits / 1.5, axis=1) @ transition + 1e-30), clean


def trial(rng, network, noise):
    """Returns whether each interval held the truth, then the width of the noise rate's."""
    rate, strength = rng.uniform(*NOISES[noise]), rng.random()
    transition = np.array(getattr(matrices, noise)(NUM_CLASSES, rate), float)
    logits, clean = network(rng, NUM_ROWS, strength, transition)
    labels, probs = draw(rng, transition[clean]), softmax(logits, axis=1)
    population, classes = network(rng, 200_000, strength, transition)
    truth = tj.evaluate(softmax(population, axis=1), classes, metrics=METRICS)

    calibrator = tj.fit(logits, labels)
    low, high = (calibrator.diagnostics[f"noise_rate_{end}"] for end in ("low", "high"))
    held = [low <= rate <= high]
    for source in (transition, calibrator):
        found = tj.evaluate(probs, labels, transition=source, metrics=METRICS)
        held += [found[f"{name}_low"] <= truth[name] <= found[f"{name}_high"] for name in METRICS]
    return [*held, high - low]


def show(title, trials):
    *held, widths = np.transpose(trials)
    cells = [f"{100 * x.mean():.0f}" for x in held]
    print(f"| {title} | {cells[0]} | {np.median(widths):.3f} |", " | ".join(cells[1:]), "|")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--draws", type=int, default=20, help="for each network and noise")
    draws, rng, every = parser.parse_args().draws, np.random.default_rng(0), []
    warnings.simplefilter("ignore", tj.CalibrationWarning)
    headings = [f"{name}, {source}" for source in ("true matrix", "auto") for name in METRICS]
    print("| Network, noise | Noise rate | Its median width |", " | ".join(headings), "|")
    for network, noise in itertools.product((clusters, independent, learnt_noise), NOISES):
        every += [trial(rng, network, noise) for _ in range(draws)]
        show(f"{network.__name__}, {noise}", every[-draws:])
    show("All", every)


if __name__ == "__main__":
    main()
