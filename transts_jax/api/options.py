"""Checking the keyword options of `fit`, and handing each to the function that takes it."""

import functools
import inspect
import math
import numbers
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from transts_jax.inputs.checks import as_floats

_NOT_OPTIONS = {"weights"}
_RANGES = {
    "identity_mix": (0, 1),
    "noise_rate": (0, 0.99),
    "penalty": (0, 1e12),
    "bias_penalty": (0, 1e12),
    "alpha": (1e-3, 1e3),
    "beta": (0, 2),
    "strength": (0.1, 1000),
}


@functools.cache
def options_of(function: Callable[..., Any] | None) -> tuple[str, ...]:
    """Returns the names of a method's or an estimator's options."""
    parameters = inspect.signature(function).parameters.values() if function else ()
    return tuple(
        parameter.name
        for parameter in parameters
        if parameter.kind is parameter.KEYWORD_ONLY and parameter.name not in _NOT_OPTIONS
    )


def split_options(
    options: Mapping[str, Any], num_classes: int, what: str, *functions: Callable[..., Any] | None
) -> list[dict[str, Any]]:
    """Returns the checked options for each function. An option set to None counts as not given."""
    given = {name: value for name, value in options.items() if value is not None}
    accepted = [name for function in functions for name in options_of(function)]
    if unused := [name for name in given if name not in accepted]:
        raise TypeError(
            f"{what} has no option {unused[0]!r}. Its options: {', '.join(accepted) or 'none'}."
        )
    checked = {name: check_option(name, value, num_classes) for name, value in given.items()}
    return [
        {name: value for name, value in checked.items() if name in options_of(function)}
        for function in functions
    ]


def check_option(name: str, value: Any, num_classes: int) -> Any:
    """Checks an option by its name, which means the same for every method."""
    if name == "percentile":
        return _percentile(value, num_classes)
    if name == "bounds":
        return _bounds(value)
    if name.startswith("num_") or name == "max_steps":
        return _whole_number(name, value, lowest=1)
    if name == "seed":
        return _whole_number(name, value, lowest=0)
    if name in _RANGES:
        return _within_range(name, value)
    if name == "top_label" and not isinstance(value, bool | np.bool_):
        raise TypeError(f"top_label must be True or False, not {value!r}.")
    return value


def _percentile(value: Any, num_classes: int) -> Any:
    percentile = as_floats(value, "percentile").astype(np.float32)
    if percentile.shape not in ((), (num_classes,)):
        raise ValueError(
            f"percentile must be one number, or one for each of {num_classes} classes."
        )
    # Up to 1 it can only be a fraction given by mistake: it would pick the least likely rows.
    if not np.all((percentile > 1) & (percentile <= 100)):
        raise ValueError(f"percentile must be above 1 and at most 100, such as 94, not {value}.")
    return percentile


def _bounds(value: Any) -> tuple[float, float]:
    bounds = as_floats(value, "bounds")
    if bounds.shape != (2,) or not 0 < bounds[0] < bounds[1] < math.inf:
        raise ValueError(f"bounds must be (lowest, highest), positive and finite, not {value}.")
    return float(bounds[0]), float(bounds[1])


def _whole_number(name: str, value: Any, lowest: int) -> int:
    if not isinstance(value, numbers.Integral) or not lowest <= int(value) < 2**31:
        raise ValueError(f"{name} must be a whole number from {lowest} up, not {value!r}.")
    return int(value)


def _within_range(name: str, value: Any) -> float:
    number, (lowest, highest) = as_floats(value, name), _RANGES[name]
    if number.ndim or not lowest <= number <= highest:
        raise ValueError(f"{name} must be a number from {lowest:g} to {highest:g}, not {value}.")
    return float(number)
