"""From a data set to the splits of a run: corrupted, held out, and standardised if features."""

import hashlib
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array
from ml_collections import ConfigDict
from numpy.typing import NDArray

from transts_jax.data import (
    Dataset,
    NoPreprocessing,
    Split,
    Standardisation,
    fingerprint,
)
from transts_jax.data.preprocessing import AnyPreprocessing
from transts_jax.experiments.builders import check_parts, create_preprocessing
from transts_jax.inputs.checks import check_transition
from transts_jax.noise import corrupt, load_matrix, realised_transition

# With no hold-out, this many training rows stand in for the validation split.
_WATCHED_ROWS = 1000


class NoisyData(NamedTuple):
    """The splits of a run.

    Attributes:
        rows: Where the training rows, and then the validation rows, lie in the data set.
        fingerprint: A hash of the three splits, with their labels as the run sees them.
        description: The sizes and the noise, in words.
        for_scores: Fields of `Scores` that training never reads, clean labels among them.
        preprocessing: What turns a batch of any split into a network's input.
        standardisation: What has been applied to all three splits, if they hold features.
    """

    train: Split
    val: Split
    test: Split
    num_classes: int
    rows: NDArray[np.integer]
    fingerprint: str
    description: str
    for_scores: dict[str, Any]
    preprocessing: AnyPreprocessing
    standardisation: Standardisation | None


def _noisy_labels(config: ConfigDict, key: Array, dataset: Dataset, classifier_probs: Any) -> Any:
    noise = config.noise
    if (noise.kind == "matrix") != (noise.matrix is not None):
        raise ValueError("noise.kind=matrix and noise.matrix=FILE must be set together.")
    transition = None
    if noise.matrix is not None:
        matrix = load_matrix(Path(noise.matrix).expanduser())
        transition = check_transition(matrix, dataset.num_classes, noise.matrix)
    inputs: Any = dataset.train.images
    if dataset.train.holds_features and noise.kind != "none":
        # Otherwise the columns' units would decide which labels instance-dependent noise picks.
        inputs = Standardisation.of(inputs)(inputs)
    noisy = corrupt(
        key,
        dataset.train.labels,
        num_classes=dataset.num_classes,
        kind=noise.kind,
        rate=noise.rate,
        inputs=inputs,
        class_map=dataset.class_map,
        superclasses=dataset.superclasses,
        transition=transition,
        classifier_probs=classifier_probs,
        **check_parts(config).noise,
    )
    return np.asarray(noisy.labels)


def _hold_out(key: Array, dataset: Dataset, fraction: float) -> tuple[NDArray[Any], NDArray[Any]]:
    count = len(dataset.train)
    if dataset.val_rows is not None:
        val_rows = dataset.val_rows
        train_rows = np.setdiff1d(np.arange(count), val_rows)
    elif fraction == 0:
        train_rows = np.array(jax.random.permutation(key, count))
        val_rows = train_rows[:_WATCHED_ROWS]
    else:
        shuffled = np.array(jax.random.permutation(key, count))
        val_rows, train_rows = np.split(shuffled, [max(0, round(fraction * count))])
    if not len(val_rows) or not len(train_rows):
        raise ValueError(
            f"data.val_fraction={fraction} leaves no rows for validation or for training, out of "
            f"{count}."
        )
    return train_rows, val_rows


def add_noise_and_split(
    config: ConfigDict, key: Array, dataset: Dataset, classifier_probs: Any = None
) -> NoisyData:
    """Corrupts the training labels once, then holds out validation rows. Test labels stay."""
    noise_key, split_key = jax.random.split(key)
    labels = _noisy_labels(config, noise_key, dataset, classifier_probs)
    train_rows, val_rows = _hold_out(split_key, dataset, config.data.val_fraction)
    pool = Split(dataset.train.images, labels)
    train, val, test = pool.take(train_rows), pool.take(val_rows), dataset.test

    for_scores = {
        "class_names": dataset.class_names,
        "test_labels_noisy": dataset.test_labels_noisy,
        "val_in_training": val_rows[0] in train_rows,
    }
    clean = dataset.train_clean_labels if dataset.train_labels_noisy else dataset.train.labels
    wrong = "an unknown share"
    if clean is not None:
        wrong = f"{np.mean(labels != clean):.1%}"
        for_scores["val_clean_labels"] = clean[val_rows]
        for_scores["train_clean_labels"] = clean[train_rows]
        for_scores["true_transition"] = realised_transition(clean, labels, dataset.num_classes)
    held_out = "no" if for_scores["val_in_training"] else f"{len(val_rows):,}"
    # Taken before standardising, whose rounding may differ between machines.
    hashes = [fingerprint(split) for split in (train, val, test)]
    standardisation, rows = None, "images"
    if train.holds_features:
        if clean is not None:
            hashes.append(hashlib.sha256(np.asarray(clean, "<i4").tobytes()).hexdigest())
        standardisation, rows = Standardisation.of(train.images[:]), "rows"
        train, val, test = (
            Split(standardisation(split.images[:], f"the {name} split"), split.labels)
            for name, split in (("training", train), ("validation", val), ("test", test))
        )
    columns = f" of {train.images.shape[1]:,} features" if standardisation else ""
    return NoisyData(
        train,
        val,
        test,
        num_classes=dataset.num_classes,
        rows=np.concatenate([train_rows, val_rows]),
        fingerprint=hashlib.sha256(" ".join(hashes).encode()).hexdigest()[:16],
        description=(
            f"{config.data.name}: {len(train_rows):,} training and {held_out} validation "
            f"{rows}{columns}, {wrong} of them with wrong labels; {len(test):,} test {rows}"
        ),
        for_scores=for_scores,
        preprocessing=NoPreprocessing() if standardisation else create_preprocessing(config),
        standardisation=standardisation,
    )
