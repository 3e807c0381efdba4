"""Telling whether two runs saw the same data."""

import hashlib

import numpy as np

from transts_jax.data.dataset import Split
from transts_jax.data.image_files import ImageFiles

_ROWS_AT_ONCE = 1024


def fingerprint(split: Split) -> str:
    """Hashes the labels and the pixels, or for undecoded files their relative names and size."""
    digest = hashlib.sha256(np.array(split.images.shape, "<i8").tobytes())
    digest.update(np.asarray(split.labels, "<i4").tobytes())
    for start in range(0, len(split), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        if isinstance(split.images, ImageFiles):
            digest.update(b"\0".join(split.images.names[rows].tolist()) + b"\0")
        else:
            digest.update(split.images[rows].tobytes())
    return digest.hexdigest()[:16]
