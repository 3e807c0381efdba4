"""Every vote against the majority's, on planted sparse crowds and on CIFAR-10N's annotators.

python benchmarks/auto_crowds.py --cifar DIR [--runs runs/auto]
"""

import argparse
from pathlib import Path

import numpy as np
from auto_runs import RUNS, config_of, name_of
from planted import draw

import transts_jax as tj
from transts_jax.experiments.train import prepare_data
from transts_jax.noise import matrices

NUM_ANNOTATORS = 30


def sparse_crowd(scores, rng):
    """One to three votes a row, from annotators who get 10% to 60% wrong."""
    clean = scores.val_clean_labels
    noises = [
        np.array(matrices.symmetric(10, rate / 2) + matrices.pair_flip(10, rate / 2)) - np.eye(10)
        for rate in rng.uniform(0.1, 0.6, NUM_ANNOTATORS)
    ]
    votes = np.transpose([draw(rng, noise[clean]) for noise in noises])
    asked = rng.random(votes.shape).argsort(axis=1) < rng.integers(1, 4, (len(clean), 1))
    return np.where(asked, votes, -1)


def cifar10n_votes(number, folder, runs):
    """The three labels of each validation row of a run."""
    config, columns = config_of(number, None, folder), []
    for name in ("random1", "random2", "random3"):
        config.data.label_set = name
        columns.append(prepare_data(config, runs / name_of(number)).val.labels)
    return np.transpose(columns)


def compare(scores, votes, rng):
    """Returns the shares of right labels, then the test ECEs."""
    counts = (votes[:, :, None] == np.arange(scores.num_classes)).sum(axis=1)
    majority, logits = (counts + rng.random(counts.shape)).argmax(axis=1), scores.val_logits
    fits = [tj.fit(logits, majority, **x) for x in ({"method": "temperature"}, {})]
    fits.append(tj.fit(logits, votes))
    inferred = [majority, tj.infer_classes(fits[-1], logits, votes).argmax(axis=1)]
    return [np.mean(x == scores.val_clean_labels) for x in inferred] + [
        tj.evaluate(x.predict_proba(scores.test_logits), scores.test_labels, metrics=["ece"])["ece"]
        for x in fits
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--cifar", required=True, help="the folder of CIFAR-10 and CIFAR-10N")
    parser.add_argument("--runs", type=Path, default=Path("runs/auto"))
    args, rng = parser.parse_args(), np.random.default_rng(0)

    def load(number):
        return tj.load_scores(args.runs / name_of(number) / "scores.npz")

    numbers = {data: [i for i, run in enumerate(RUNS) if run[0] == data] for data, *_ in RUNS}
    planted = [compare(x, sparse_crowd(x, rng), rng) for x in map(load, numbers["fashion_mnist"])]
    (number,) = numbers["cifar10n"]
    real = compare(load(number), cifar10n_votes(number, args.cifar, args.runs), rng)
    print("| | Right: majority | all votes | ECE: temperature, majority | auto, majority | all |")
    for title, values in {"Planted": np.mean(planted, axis=0), "CIFAR-10N": real}.items():
        print(f"| {title} |", " | ".join(f"{100 * x:.1f}" for x in values), "|")


if __name__ == "__main__":
    main()
