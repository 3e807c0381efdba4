"""Generates tabular cases: scikit-learn models on synthetic data, with clean or noisy labels.

    python benchmarks/auto_tables.py [--first 1000] [--count 120] [--out runs/auto_tables]

A case is drawn whole from its seed. Seeds below 1000 were used to develop `auto`, and the rest were
kept for measuring it.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
from scipy.special import expit, softmax
from sklearn.datasets import make_classification
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import scale

import transts_jax as tj

NUM_TEST_ROWS = 8000


def draw(rng, probs):
    return (rng.random((len(probs), 1)) > probs.cumsum(axis=1)[:, :-1]).sum(axis=1)


def blobs(rng, num_rows):
    """One Gaussian for each class."""
    num_classes = rng.choice([2, 2, 3, 5, 10])
    centres = rng.normal(size=(num_classes, 12))
    centres *= rng.uniform(0.9, 4.2) * num_classes**0.2 / np.linalg.norm(centres[0] - centres[1])
    classes = rng.choice(num_classes, num_rows, p=rng.dirichlet(np.full(num_classes, 12)))
    return centres[classes] + rng.normal(size=(num_rows, 12)), classes


def clusters(rng, num_rows):
    """Several clusters for each class, with some of the telling features withheld."""
    features, classes = make_classification(
        num_rows,
        n_features=16,
        n_informative=8,
        n_classes=rng.choice([2, 2, 3, 4]),
        class_sep=rng.uniform(0.7, 1.8),
        flip_y=0,
        shuffle=False,
        random_state=rng.integers(2**31),
    )
    order = rng.permutation(num_rows)
    return np.delete(features, [*range(rng.integers(4)), 8, 9], axis=1)[order], classes[order]


def risk(rng, num_rows):
    """A binary outcome that is drawn from log-odds with an interaction, and may be rare."""
    features = rng.normal(size=(num_rows, 10))
    signal = features[:, :6] @ rng.normal(size=6) + features[:, 0] * features[:, 1]
    odds = rng.uniform(0.9, 2.5) * signal / signal.std() - rng.choice([0, 1, 2, 3.5])
    return features, (rng.random(num_rows) < expit(odds)).astype(int)


def teacher(rng, num_rows):
    """Classes that are drawn from the softmax of a random network."""
    features, num_classes = rng.normal(size=(num_rows, 8)), rng.choice([2, 3, 6])
    logits = np.tanh(features @ rng.normal(size=(8, 16)) / 2) @ rng.normal(size=(16, num_classes))
    return features, draw(rng, softmax(rng.uniform(1, 6) * scale(logits), axis=1))


DATA = (blobs, clusters, risk, teacher)
MODELS = {
    "logistic": lambda: LogisticRegression(),
    "balanced": lambda: LogisticRegression(class_weight="balanced"),
    "bayes": lambda: GaussianNB(),
    "forest": lambda: RandomForestClassifier(60, min_samples_leaf=2, random_state=0),
    "boosting": lambda: HistGradientBoostingClassifier(max_iter=40, random_state=0),
    "mlp": lambda: MLPClassifier((32,), max_iter=40, learning_rate_init=5e-3, random_state=0),
    "neighbours": lambda: KNeighborsClassifier(30, weights="distance"),
}


def mislabel(rng, features, classes, kind, rate):
    """Wrong labels fall evenly, more on some classes and pairs, or more on the hard rows."""
    num_classes = classes.max() + 1
    rates, targets = np.full(len(classes), rate), np.ones((len(classes), num_classes))
    if kind == "uneven":
        rates *= rng.uniform(0.5, 1.5, num_classes)[classes]
        targets = rng.dirichlet(np.ones(num_classes), num_classes)[classes] + 1e-6
    if kind == "hard":
        probs = LogisticRegression().fit(features[:3000], classes[:3000]).predict_proba(features)
        doubt = 1.3 - probs[np.arange(len(classes)), classes]
        rates, targets = rates * doubt / doubt.mean(), np.sqrt(probs) + 1e-6
    targets[np.arange(len(classes)), classes] = 0
    wrong = draw(rng, targets / targets.sum(axis=1, keepdims=True))
    return np.where(rng.random(len(classes)) < rates, wrong, classes)


def make_case(seed):
    """Returns the name and the scores of one case. Even seeds have clean labels."""
    rng = np.random.default_rng(seed)
    data, model = DATA[rng.integers(len(DATA))], rng.choice(list(MODELS))
    sizes = [rng.choice([1500, 4000]), rng.choice([500, 1000, 1000, 3000]), NUM_TEST_ROWS]
    features, classes = data(rng, sum(sizes))
    features, kind = scale(features), rng.choice(["even", "even", "uneven", "hard"])
    rate = rng.uniform(0.05, 0.3) if seed % 2 else 0.0
    labels = mislabel(rng, features, classes, kind, rate)
    train, val, test = np.split(np.arange(len(classes)), np.cumsum(sizes[:2]))
    # Some models have learnt from clean labels, and meet the noise only in validation.
    taught = classes if rng.random() < 0.2 else labels
    fitted = MODELS[model]().fit(features[train], taught[train])
    logits = np.log(np.maximum(fitted.predict_proba(features), 1e-6)).astype(np.float32)
    scores = tj.Scores(
        val_logits=logits[val],
        val_labels=labels[val],
        val_clean_labels=classes[val],
        test_logits=logits[test],
        test_labels=classes[test],
    )
    noise = f"{kind}{100 * rate:.0f}" if rate else "clean"
    return f"{seed:04}_{data.__name__}{logits.shape[1]}_{model}_{noise}", scores


def write_cases(make, description, count, folder):
    """Reads the command line, and saves the case of each seed."""
    parser = argparse.ArgumentParser(description=description.partition("\n")[0])
    parser.add_argument("--first", type=int, default=1000, help="the first seed")
    parser.add_argument("--count", type=int, default=count)
    parser.add_argument("--out", type=Path, default=Path(folder))
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    warnings.simplefilter("ignore")
    for seed in range(args.first, args.first + args.count):
        name, scores = make(seed)
        scores.save(args.out / f"{name}.npz")


if __name__ == "__main__":
    write_cases(make_case, __doc__, 120, "runs/auto_tables")
