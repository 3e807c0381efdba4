"""scikit-learn's 1,797 digits of 8×8 pixels, which need no download."""

import numpy as np

from transts_jax.data.dataset import Dataset, Split
from transts_jax.data.mnist import DIGIT_CLASS_MAP, DIGIT_NAMES
from transts_jax.data.source import Source


def load(source: Source) -> Dataset:
    """Returns the digits, with every fourth image as the test split."""
    source.refuse_unused("digits", folder=False)
    from sklearn.datasets import load_digits

    digits = load_digits()
    pixels = np.round(digits.images[..., None] * 255 / 16).astype(np.uint8)
    everything = Split(pixels, digits.target.astype(np.int32))
    rows = np.arange(len(everything))
    train, test = everything.take(rows[rows % 4 != 0]), everything.take(rows[::4])
    return Dataset(train, test, DIGIT_NAMES, DIGIT_CLASS_MAP)
