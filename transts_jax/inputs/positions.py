"""Scores with extra axes, such as pixels or tokens, as a table with a row for each position."""

import contextlib
import dataclasses
import math
import numbers
from collections.abc import Iterator
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from transts_jax.core.problems import RowError
from transts_jax.inputs import checks
from transts_jax.inputs.checks import Floats

# An axis, "none" or None. A narrower type would fail callers that pass `**{kind: scores}`.
ClassAxis = Any


@dataclasses.dataclass(frozen=True)
class Positions:
    """Where a caller's arrays keep their classes, and which positions count.

    Attributes:
        name: Of the scores, for messages.
        shape: Of the scores.
        class_axis: Counted from 0; "none" if every entry is a binary score; None for a table.
        kept: The mask, with an entry for each row, or None.
    """

    name: str
    shape: tuple[int, ...]
    class_axis: int | Literal["none"] | None
    kept: NDArray[np.bool_] | None = None

    @property
    def label_shape(self) -> tuple[int, ...]:
        """The shape of the labels."""
        if self.class_axis is None:
            return self.shape[:1]
        return tuple(size for axis, size in enumerate(self.shape) if axis != self.class_axis)

    def table(self, scores: Any, name: str) -> Any:
        """Returns scores with a row for each position."""
        if self.class_axis is None or scores is None:
            return scores
        array = checks.as_array(scores, name)
        if array.shape != self.shape:
            raise ValueError(f"{name} has shape {array.shape}, but {self.name} has {self.shape}.")
        array = array[..., None] if self.class_axis == "none" else array
        array = np.moveaxis(array, -1 if self.class_axis == "none" else self.class_axis, -1)
        return array.reshape(math.prod(self.label_shape), array.shape[-1])

    def rows(self, values: Any, name: str) -> Any:
        """Flattens what each position has: one value, or a vector along a last, extra axis."""
        if self.class_axis is None or values is None:
            return values
        array, num_rows = self._squeezed(checks.as_array(values, name)), math.prod(self.label_shape)
        if self.label_shape not in (array.shape, array.shape[:-1]):
            raise self._misshapen(name, array.shape)
        return array.reshape(num_rows, *array.shape[len(self.label_shape) :])

    def weights(self, weights: Any) -> Any:
        """Returns a weight for each row, which is 0 under the mask, or None."""
        if weights is None or (self.class_axis is None and self.kept is None):
            return self.kept if weights is None else weights
        flat = self._spread(checks.as_floats(weights, "weights"), "weights")
        return flat if self.kept is None else np.where(self.kept, flat, 0)

    def require_rows(self) -> None:
        """Raises if the mask leaves nothing."""
        if self.kept is not None and not self.kept.any():
            raise ValueError("mask is False everywhere, which leaves no data.")

    def restore(self, result: NDArray[Any]) -> NDArray[Any]:
        """Gives a result for the kept rows the caller's shape, with NaN or -1 under the mask."""
        if self.kept is not None:
            shape = len(self.kept), *result.shape[1:]
            whole = np.full(shape, np.nan if result.dtype.kind == "f" else -1, result.dtype)
            whole[self.kept] = result
            result = whole
        if self.class_axis is None:
            return result
        if result.ndim == 1:
            return result.reshape(self.label_shape)
        if self.class_axis == "none" or self.shape[self.class_axis] == 1:
            return result[:, 1].reshape(self.shape)
        return np.moveaxis(result.reshape(*self.label_shape, -1), -1, self.class_axis)

    @contextlib.contextmanager
    def in_errors(self) -> Iterator[None]:
        """Makes an error about a row of the table name the caller's position instead."""
        try:
            yield
        except RowError as error:
            if len(self.label_shape) < 2:
                raise
            position = tuple(map(int, np.unravel_index(error.row, self.label_shape)))
            raise ValueError(error.at(f"position {position}")) from None

    def masked(self, mask: Any) -> "Positions":
        """Returns a copy in which only the positions where `mask` is true count."""
        if mask is None:
            return self
        array = checks.as_array(mask, "mask")
        if array.dtype != bool and not np.isin(array, (0, 1)).all():
            raise ValueError(
                "mask must be True or 1 where a position counts, and False or 0 elsewhere. For "
                "an ignore label, pass mask=labels != that label."
            )
        return dataclasses.replace(self, kept=self._spread(array.astype(bool), "mask"))

    def _squeezed(self, array: NDArray[Any]) -> NDArray[Any]:
        axis = 1 if self.class_axis is None else self.class_axis
        if axis != "none" and array.ndim == len(self.label_shape) + 1 and array.shape[axis] == 1:
            return array.squeeze(axis)
        return array

    def _spread(self, array: NDArray[Any], name: str) -> NDArray[Any]:
        """Only axes of size 1 are repeated, since a missing axis could be any of them."""
        squeezed = self._squeezed(array)
        sizes = zip(squeezed.shape, self.label_shape, strict=False)
        if squeezed.ndim != len(self.label_shape) or any(x not in (1, size) for x, size in sizes):
            raise self._misshapen(name, array.shape)
        return np.broadcast_to(squeezed, self.label_shape).reshape(-1)

    def _misshapen(self, name: str, shape: tuple[int, ...]) -> ValueError:
        axis = "" if self.class_axis is None else f" and class_axis={self.class_axis!r}"
        return ValueError(
            f"{name} must have shape {self.label_shape}, since {self.name} has shape "
            f"{self.shape}{axis}, but has {shape}."
        )


def _check_class_axis(class_axis: Any, name: str, shape: tuple[int, ...]) -> Any:
    if class_axis is None or (isinstance(class_axis, str) and class_axis == "none"):
        return class_axis
    if not isinstance(class_axis, numbers.Integral) or isinstance(class_axis, bool):
        raise TypeError(f"class_axis must be a whole number or 'none', not {class_axis!r}.")
    if not -len(shape) <= int(class_axis) < len(shape):
        raise ValueError(f"class_axis is {class_axis}, but {name} has shape {shape}.")
    return int(class_axis) % len(shape)


def lay_out(scores: Any, name: str, class_axis: Any, mask: Any) -> tuple[Floats, Positions]:
    """Returns the table that `as_score_table` does, with unchecked values, and its positions."""
    array = checks.as_array(scores, name)
    positions = Positions(name, array.shape, _check_class_axis(class_axis, name, array.shape))
    table = checks.as_score_table(positions.table(array, name), name, convert=False)
    return table, positions.masked(mask)
