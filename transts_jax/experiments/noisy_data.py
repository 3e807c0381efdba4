"""From a config to noisy training and validation splits."""

from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Array
from ml_collections import ConfigDict
from numpy.typing import NDArray

from transts_jax.core.progress import say
from transts_jax.data import DATASETS, Split
from transts_jax.noise import corrupt


class NoisyData(NamedTuple):
    """The splits of a run. The last two fields are for oracles, never for training."""

    train: Split
    val: Split
    test: Split
    class_names: tuple[str, ...]
    val_clean_labels: NDArray[np.int32]
    true_transition: NDArray[np.float32]


def load_noisy_data(config: ConfigDict, key: Array) -> NoisyData:
    """Corrupts the training labels once, then holds out validation rows. Test labels stay clean."""
    folder = None if config.data.dir is None else Path(config.data.dir).expanduser()
    dataset = DATASETS[config.data.name](folder)
    noise_key, split_key = jax.random.split(key)
    clean = dataset.train
    noisy = corrupt(
        noise_key,
        clean.labels,
        num_classes=dataset.num_classes,
        kind=config.noise.kind,
        rate=config.noise.rate,
        inputs=clean.images,
        class_map=dataset.class_map,
    )
    num_val = round(config.data.val_fraction * len(clean))
    if not 0 < num_val < len(clean):
        raise ValueError(
            f"data.val_fraction={config.data.val_fraction} leaves no rows for validation or for "
            f"training, out of {len(clean)}."
        )
    val_rows, train_rows = np.split(
        np.array(jax.random.permutation(split_key, len(clean))), [num_val]
    )
    pool = Split(clean.images, np.asarray(noisy.labels))
    say(
        f"{config.data.name}: {len(train_rows):,} training and {num_val:,} validation images, "
        f"{float(noisy.rate):.1%} of them with wrong labels; {len(dataset.test):,} test images"
    )
    return NoisyData(
        pool.take(train_rows),
        pool.take(val_rows),
        dataset.test,
        dataset.class_names,
        clean.labels[val_rows],
        np.asarray(noisy.transition),
    )
