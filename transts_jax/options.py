"""The options of a calibrator, an estimator, a trainer, a loss or a kind of noise.

A part declares an option as a parameter with a default, and says what it accepts in the annotation:

    def fit(logits, labels, transition=None, *, weights=None,
            power: Annotated[float, between(0, 2)] = 1.0): ...

A check is any function `check(name, value)` that raises, or returns the value to use.
"""

import inspect
import math
import numbers
import typing
from collections.abc import Callable, Mapping
from typing import Annotated, Any, NamedTuple

import numpy as np

from transts_jax.core.names import check_choice

__all__ = ["Option", "between", "one_of", "options_of", "true_or_false", "whole_number"]

Check = Callable[[str, Any], Any]


def _as_numbers(name: str, value: Any) -> np.ndarray:
    array = np.asarray(value)
    if not np.can_cast(array.dtype, float, "same_kind"):
        raise TypeError(f"{name} must be a number, not {value!r}.")
    return array.astype(float)


def between(lowest: float, highest: float = math.inf) -> Check:
    """Accepts a finite number from `lowest` to `highest`."""
    limits = f"from {lowest:g} " + ("up" if highest == math.inf else f"to {highest:g}")

    def check(name: str, value: Any) -> float:
        number = _as_numbers(name, value)
        if number.ndim or not (lowest <= number <= highest and np.isfinite(number)):
            raise ValueError(f"{name} must be a number {limits}, not {value}.")
        return float(number)

    return check


def whole_number(lowest: int = 1) -> Check:
    """Accepts an integer from `lowest` up."""

    def check(name: str, value: Any) -> int:
        if not isinstance(value, numbers.Integral) or not lowest <= int(value) < 2**31:
            raise ValueError(f"{name} must be a whole number from {lowest} up, not {value!r}.")
        return int(value)

    return check


def one_of(*choices: str) -> Check:
    """Accepts one of these names."""

    def check(name: str, value: Any) -> str:
        check_choice(name, value, choices)
        return value

    return check


def true_or_false(name: str, value: Any) -> bool:
    """Accepts a boolean."""
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, not {value!r}.")
    return bool(value)


def check_percentile(name: str, value: Any) -> Any:
    """Accepts the paper's τ: one number, or one for each class."""
    percentile = _as_numbers(name, value).astype(np.float32)
    # Up to 1 it can only be a fraction given by mistake: it would pick the least likely rows.
    if not np.all((percentile > 1) & (percentile <= 100)):
        raise ValueError(f"{name} must be above 1 and at most 100, such as 94, not {value}.")
    return percentile


def check_level(name: str, value: Any) -> float:
    """Accepts a share that is neither 0 nor 1."""
    if not isinstance(value, numbers.Real) or not 0 < float(value) < 1:
        raise ValueError(f"{name} must lie between 0 and 1, such as 0.9, not {value!r}.")
    return float(value)


def check_bounds(name: str, value: Any) -> tuple[float, float]:
    """Accepts the lowest and the highest temperature."""
    bounds = _as_numbers(name, value)
    if bounds.shape != (2,) or not 0 < bounds[0] < bounds[1] < math.inf:
        raise ValueError(f"{name} must be (lowest, highest), positive and finite, not {value}.")
    return float(bounds[0]), float(bounds[1])


check_count, check_seed, check_share = whole_number(1), whole_number(0), between(0, 1)
check_noise_rate = between(0, 0.99)
Count = Annotated[int, check_count]
Seed = Annotated[int, check_seed]
Penalty = Annotated[float, between(0, 1e12)]
Flag = Annotated[bool, true_or_false]
Bounds = Annotated[tuple[float, float], check_bounds]
Percentile = Annotated[Any, check_percentile]


class Option(NamedTuple):
    """A declared option: its default, and the checks in its annotation."""

    default: Any
    checks: tuple[Check, ...] = ()

    def checked(self, name: str, value: Any) -> Any:
        """Returns the value to use. One without checks need only resemble the default."""
        for check in self.checks:
            value = check(name, value)
        if isinstance(self.default, numbers.Real) and isinstance(value, str):
            raise TypeError(f"{name} must be like its default, {self.default}, not {value!r}.")
        # A compiled function needs its static arguments to be hashable.
        is_sequence = isinstance(self.default, tuple) and isinstance(value, list)
        return tuple(value) if is_sequence else value


def _checks_in(annotation: Any) -> tuple[Check, ...]:
    own = tuple(filter(callable, getattr(annotation, "__metadata__", ())))
    return own or tuple(x for inner in typing.get_args(annotation) for x in _checks_in(inner))


def options_of(part: Callable[..., Any], *, after: int | None = None) -> dict[str, Option]:
    """Returns the options that a function or a class declares, by name.

    They are its keyword-only parameters, other than `weights`. With `after`, they are all the
    parameters that follow that many, which suits a dataclass.
    """
    try:
        parameters = list(inspect.signature(part, eval_str=True).parameters.values())
    # An annotation may name something that is imported for type checkers alone.
    except NameError:
        parameters = list(inspect.signature(part).parameters.values())
    if after is None:
        parameters = [x for x in parameters if x.kind is x.KEYWORD_ONLY and x.name != "weights"]
    return {
        x.name: Option(x.default, _checks_in(x.annotation))
        for x in parameters[after:]
        if x.kind not in (x.VAR_POSITIONAL, x.VAR_KEYWORD)
    }


def share_options(
    given: Mapping[str, Any], what: str, *declared: Mapping[str, Option], prefix: str = ""
) -> list[dict[str, Any]]:
    """Returns, for each part, the checked options that it declares. None counts as not given.

    Args:
        given: The user's values.
        what: The parts in words, such as "The method 'vector'".
        declared: The options of each part.
        prefix: What precedes an option's name in messages, such as "loss.".
    """
    given = {name: value for name, value in given.items() if value is not None}
    accepted = dict.fromkeys(name for options in declared for name in options)
    if unused := [name for name in given if name not in accepted]:
        listed = ", ".join(accepted) or "none"
        raise TypeError(f"{what} has no option {prefix + unused[0]!r}. Its options: {listed}.")
    return [
        {
            name: options[name].checked(prefix + name, x)
            for name, x in given.items()
            if name in options
        }
        for options in declared
    ]
