"""Features, which are rows of numbers in place of images: checking and standardising them."""

import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from transts_jax.core.files import replace_atomically

# Of shape (N, D), and of any real type.
Features = NDArray[Any]

# Working in blocks saves a float64 copy of the whole table.
_VALUES_AT_ONCE = 2**20


def _blocks(features: Features) -> Iterator[slice]:
    step = max(1, _VALUES_AT_ONCE // features.shape[1])
    return (slice(start, start + step) for start in range(0, len(features), step))


def _first_not_finite(features: Features) -> tuple[int, int] | None:
    for rows in _blocks(features):
        if not (finite := np.isfinite(features[rows])).all():
            row, column = np.argwhere(~finite)[0].tolist()
            return rows.start + row, column
    return None


def as_features(values: Any, origin: str) -> Features:
    """Returns a finite table with its values unchanged. `origin` names the array in errors."""
    if len(shape := np.shape(values)) != 2 or 0 in shape:
        raise ValueError(
            f"{origin} has the shape {shape}. Give features as (N, D): a row of at least one "
            "number for each example."
        )
    features = np.asarray(values)
    if features.dtype == jnp.bfloat16:
        features = features.astype(np.float32)
    if features.dtype.kind not in "biuf":
        raise ValueError(
            f"{origin} holds {features.dtype}, not real numbers. Encode text and categories as "
            "numbers, and convert the whole array to one type, such as float32."
        )
    if found := _first_not_finite(features):
        raise ValueError(
            f"{origin} has {features[found]} in row {found[0]}, column {found[1]}, counted from 0. "
            "Fill in missing and infinite values, or leave out their rows."
        )
    return features


@dataclasses.dataclass(frozen=True, eq=False)
class Standardisation:
    """Maps each column to `(x - mean) / std`, and one whose `std` is 0 to zeros.

    It works in float64 on the host, since float32 would round away a small spread about a large
    value, as in timestamps.
    """

    mean: NDArray[np.float64]
    std: NDArray[np.float64]

    @classmethod
    def of(cls, features: Features) -> "Standardisation":
        """Measures the columns of the training rows."""
        features = as_features(features, "The table")
        low, high = features.min(axis=0).astype(float), features.max(axis=0).astype(float)
        # In units of each column's size, squares neither overflow nor vanish.
        _, exponents = np.frexp(np.maximum(-low, high))

        def scaled() -> Iterator[NDArray[np.float64]]:
            return (np.ldexp(features[x].astype(float), -exponents) for x in _blocks(features))

        mean = sum(block.sum(axis=0) for block in scaled()) / len(features)
        variance = sum(np.square(block - mean).sum(axis=0) for block in scaled()) / len(features)
        # The rounding of the mean would give a constant column a tiny spread.
        std = np.where(low == high, 0, np.ldexp(np.sqrt(variance), exponents))
        return cls(np.ldexp(mean, exponents), std)

    def __call__(self, features: Features, origin: str = "the table") -> NDArray[np.float32]:
        """Returns the standardised rows. `origin` names them in errors."""
        features = as_features(features, origin)
        if features.shape[1] != len(self.mean):
            raise ValueError(
                f"There are {features.shape[1]} features in {origin}, but {len(self.mean)} in the "
                "training rows."
            )
        # A network learns nothing about a constant column, so other values there must not count.
        divisor = np.where(self.std > 0, self.std, np.inf)
        standardised = np.empty(features.shape, np.float32)
        with np.errstate(over="ignore", invalid="ignore"):
            for rows in _blocks(features):
                standardised[rows] = (features[rows] - self.mean) / divisor
        if found := _first_not_finite(standardised):
            raise ValueError(
                f"Column {found[1]} of {origin} has the value {features[found]:g}, which is too "
                "far from those of the training rows for float32. Correct it, or leave out its row."
            )
        return standardised

    def save(self, path: Path) -> None:
        """Writes an .npz file, which `Standardisation(**numpy.load(path))` reads."""
        with replace_atomically(path) as file:
            np.savez(file, mean=self.mean, std=self.std)
