"""Checking the axes of a sweep, and the estimator that decides its mode."""

import numbers
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from transts_jax.api.options import check_option
from transts_jax.core.names import NameTable
from transts_jax.sweeps.fresh import ORACLE
from transts_jax.sweeps.fresh_noise import check_fresh_kind

NOISE_AXES = ("noise_kind", "noise_rate", "seed")
AXES = (*NOISE_AXES, "bootstrap", "percentile", "num_anchors")
_ANCHOR_AXES_OF = {
    "anchor": ("percentile", "num_anchors"),
    "confident_learning": (),
    "dual_t": ("percentile",),
    ORACLE: (),
}

Axes = dict[str, list[Any]]


def default_percentiles(num_classes: int) -> list[float]:
    """Returns 11 percentiles, from the edge of a balanced class up to 100.

    Example:
        >>> default_percentiles(100)[:3]
        [99.0, 99.1, 99.2]
    """
    return [round(100 - 10 * step / num_classes, 5) for step in range(10, -1, -1)]


def check_value(axis: str, value: Any) -> Any:
    """Returns one value of an axis as a plain number or string."""
    if axis == "noise_kind":
        if not isinstance(value, str):
            raise TypeError(f"noise_kind must hold names, such as 'symmetric', not {value!r}.")
        return str(value)
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{axis} must hold single numbers, not {value!r}.")
    if axis == "noise_rate":
        if not 0 <= float(value) <= 1:
            raise ValueError(f"noise_rate must be a fraction from 0 to 1, not {value}.")
        return float(str(value) if isinstance(value, np.floating) else value)
    checked = check_option(axis, value, num_classes=2)
    # By way of text, so that a float32 99.6 is labelled 99.6.
    return float(str(checked)) if axis == "percentile" else checked


def check_axes(given: Mapping[str, Any]) -> Axes:
    """Returns the values of each axis that is not None, in the order of `AXES`."""
    return {axis: _values(axis, given[axis]) for axis in AXES if given.get(axis) is not None}


def _values(axis: str, given: Any) -> list[Any]:
    if axis == "bootstrap":
        if isinstance(given, bool) or not isinstance(given, numbers.Integral) or int(given) < 1:
            raise ValueError(f"bootstrap must be the number of draws, from 1 up, not {given!r}.")
        return list(range(int(given)))
    if hasattr(given, "__array__"):
        given = np.atleast_1d(np.asarray(given))
    many = isinstance(given, Iterable) and not isinstance(given, str)
    values = [check_value(axis, value) for value in (given if many else [given])]
    if not values:
        raise ValueError(f"{axis} is empty. Give it values, or leave it out.")
    if len(set(values)) < len(values):
        repeated = next(value for value in values if values.count(value) > 1)
        raise ValueError(f"{axis} has {repeated!r} twice.")
    return values


def check_estimator(transition: str, axes: Axes) -> None:
    """Raises unless the source of the matrix suits the axes."""
    corrupts = any(axis in axes for axis in NOISE_AXES)
    if corrupts and isinstance(transition, str) and transition in ("anchor", "patrini"):
        raise ValueError(
            "Anchors never read labels, so corrupting one model's labels afresh would not change "
            "their matrix. To vary the noise under TransTS, stack runs that were trained under "
            "each noise: {(noise_kind, noise_rate, seed): scores}. To corrupt afresh, set "
            "transition to confident_learning, dual_t or oracle."
        )
    allowed = NameTable("transition for a sweep", _ANCHOR_AXES_OF)[transition]
    for axis in ("percentile", "num_anchors"):
        if axis in axes and axis not in allowed:
            raise ValueError(f"The transition {transition!r} has no {axis} to sweep.")
    if transition != "anchor" and "noise_rate" not in axes:
        raise ValueError(f"The transition {transition!r} corrupts afresh, so it needs noise_rate.")
    for kind in axes.get("noise_kind", ()):
        check_fresh_kind(kind)
