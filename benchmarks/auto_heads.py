"""Generates cases with many classes: small networks on synthetic embeddings, with noisy labels.

    python benchmarks/auto_heads.py [--first 1000] [--count 60] [--out runs/auto_heads]

A case is drawn whole from its seed. Seeds below 1000 were used to develop `auto`, and the rest were
kept for measuring it.
"""

import numpy as np
from auto_tables import NUM_TEST_ROWS, draw, mislabel, write_cases
from scipy.special import log_softmax, softmax
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import scale

import transts_jax as tj

WIDTH = 32
NOISES = ("even", "even", "uneven", "pair", "instance", "human", "human")


def embeddings(rng, num_rows, num_classes):
    """Classes in families of similar ones. Some rows show their class less clearly than others.

    Returns the features, the classes, and each row's closeness to each class.
    """
    families = rng.normal(size=(max(num_classes // 4, 1), WIDTH))
    centres = families[rng.integers(len(families), size=num_classes)] * rng.uniform(0, 1.2)
    centres += rng.normal(size=(num_classes, WIDTH)) * rng.uniform(0.6, 1.3, (num_classes, 1))
    centres *= rng.uniform(0.35, 0.95) * num_classes**0.1
    shares = rng.dirichlet(np.full(num_classes, rng.choice([4, 100])))
    classes = rng.choice(num_classes, num_rows, p=shares)
    clarity = np.exp(rng.normal(size=(num_rows, 1)) * rng.uniform(0.1, 0.45))
    features = centres[classes] * clarity + rng.normal(size=(num_rows, WIDTH))
    return scale(features), classes, features @ centres.T - np.square(centres).sum(axis=1) / 2


def annotate(rng, features, classes, closeness, kind, rate):
    """Wrong labels go to a neighbour, follow the features, or err where a classifier would."""
    is_true = np.eye(closeness.shape[1], dtype=bool)[classes]
    if kind == "human":
        # An annotator is sometimes careless, and otherwise sees the row imperfectly.
        seen = closeness / closeness.std(axis=1).mean() * rng.uniform(1, 3)
        seen += rng.gumbel(size=seen.shape)
        lead = seen[is_true] - np.where(is_true, -np.inf, seen).max(axis=1)
        careless = rate * rng.uniform(0.15, 0.7)
        misled = lead < np.quantile(lead, (rate - careless) / (1 - careless))
        labels = np.where(misled, np.where(is_true, -np.inf, seen).argmax(axis=1), classes)
        return mislabel(rng, features, labels, "even", careless)
    if kind == "pair":
        flipped = rng.random(len(classes)) < min(rate, 0.35)
        return np.where(flipped, (classes + 1) % is_true.shape[1], classes)
    if kind == "instance":
        pull = features @ rng.normal(size=(WIDTH, is_true.shape[1])) * rng.uniform(0.2, 1)
        wrong = draw(rng, softmax(np.where(is_true, -np.inf, pull), axis=1))
        return np.where(rng.random(len(classes)) < min(rate, 0.4), wrong, classes)
    return mislabel(rng, features, classes, kind, rate)


def make_case(seed):
    """Returns the name and the scores of one case. Every fourth seed has clean labels."""
    rng = np.random.default_rng(seed)
    num_classes = rng.choice([4, 10, 10, 10, 20, 100])
    sizes = [4000 + 80 * num_classes, rng.choice([1000, 3000, 5000]), NUM_TEST_ROWS]
    features, classes, closeness = embeddings(rng, sum(sizes), num_classes)
    kind, rate = rng.choice(NOISES), rng.uniform(0.05, 0.5) if seed % 4 else 0.0
    labels = annotate(rng, features, classes, closeness, kind, rate) if rate else classes
    train, val, test = np.split(np.arange(len(classes)), np.cumsum(sizes[:2]))
    taught, epochs = classes if rng.random() < 0.15 else labels, rng.choice([4, 8, 15, 50])
    network = MLPClassifier((96,), learning_rate_init=4e-3, random_state=0)
    for _ in range(epochs):
        network.partial_fit(features[train], taught[train], classes=np.arange(num_classes))
    hidden = np.maximum(features @ network.coefs_[0] + network.intercepts_[0], 0)
    logits = log_softmax(hidden @ network.coefs_[1] + network.intercepts_[1], axis=1)
    scores = tj.Scores(
        val_logits=logits[val].astype(np.float32),
        val_labels=labels[val],
        val_clean_labels=classes[val],
        test_logits=logits[test].astype(np.float32),
        test_labels=classes[test],
    )
    noise = f"{kind}{100 * np.mean(labels != classes):.0f}" if rate else "clean"
    return f"{seed:04}_embeddings{num_classes}_epochs{epochs}_{noise}", scores


if __name__ == "__main__":
    write_cases(make_case, __doc__, 60, "runs/auto_heads")
