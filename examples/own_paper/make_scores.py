"""Writes six scores files to runs/digit_scores, standing in for those of your own models."""

import itertools
from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression

from transts_jax.scores import Scores

images, classes = load_digits(return_X_y=True)
for percent, seed in itertools.product((20, 40), range(3)):
    rng = np.random.default_rng(seed)
    train, val, test = np.array_split(rng.permutation(len(classes)), 3)
    is_wrong = rng.random(len(classes)) < percent / 100
    labels = (classes + is_wrong * rng.integers(1, 10, len(classes))) % 10
    model = LogisticRegression(max_iter=1000).fit(images[train] / 16, labels[train])
    logits = model.decision_function(images / 16)
    scores = Scores(
        val_logits=logits[val],
        val_labels=labels[val],
        val_clean_labels=classes[val],
        test_logits=logits[test],
        test_labels=classes[test],
    )
    scores.save(Path("runs/digit_scores", f"noise{percent}_seed{seed}.npz"))
