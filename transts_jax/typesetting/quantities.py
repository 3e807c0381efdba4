"""The heading, unit and digits of each quantity, and which of its values is best."""

import math
from collections.abc import Sequence
from typing import NamedTuple


class Column(NamedTuple):
    """A number is shown times `scale`, with so many `digits` after the point."""

    heading: str
    scale: int
    digits: int


MAIN_COLUMNS = {
    "accuracy": Column("Accuracy %", 100, 2),
    "ece": Column("ECE %", 100, 2),
    "adaptive_ece": Column("Adaptive ECE %", 100, 2),
    "classwise_ece": Column("Classwise ECE %", 100, 2),
    "nll": Column("NLL", 1, 3),
    "brier": Column("Brier %", 100, 2),
    "temperature": Column("Temperature", 1, 3),
}
_OTHER_COLUMNS = {
    "mce": Column("Largest gap %", 100, 2),
    "ks": Column("KS error %", 100, 2),
    "smooth_ece": Column("Smooth ECE %", 100, 2),
    "debiased_ece": Column("Debiased ECE %", 100, 2),
    "debiased_rms_error": Column("Debiased RMS error %", 100, 2),
    "positive_class_ece": Column("Positive-class ECE %", 100, 2),
    "matrix_error": Column("Matrix error", 1, 3),
    "estimated_noise_rate": Column("Estimated noise %", 100, 1),
    "overconfidence": Column("Confidence minus accuracy %", 100, 2),
    "temperature_gap": Column("Gap to the clean temperature %", 100, 1),
    "entropy": Column("Entropy", 1, 3),
    "true_class_prob": Column("Probability of the true class", 1, 4),
    "wrong_label_prob": Column("Probability of the wrong label", 1, 4),
    "true_class_nll": Column("NLL of the true class", 1, 3),
    "wrong_label_nll": Column("NLL of the wrong label", 1, 3),
}

# The others, such as the temperature, describe a fit and do not rank it.
_HIGHER_IS_BETTER = ("accuracy",)
_LOWER_IS_BETTER = (
    *("ece", "adaptive_ece", "classwise_ece", "smooth_ece", "debiased_ece", "positive_class_ece"),
    *("nll", "brier", "mce", "ks", "debiased_rms_error", "temperature_gap"),
)


def column_of(name: str) -> Column:
    """A quantity without an entry goes by its own name."""
    return (MAIN_COLUMNS | _OTHER_COLUMNS).get(name, Column(name, 1, 3))


def heading(name: str) -> str:
    """Returns the heading of a metric or another column of numbers."""
    return column_of(name).heading


def scale(name: str) -> int:
    """Returns 100 for a column that is shown in percent, or else 1."""
    return column_of(name).scale


def format_value(name: str, value: float | None, *, signed: bool = False) -> str:
    """Returns a number as it stands under `heading(name)`. None is blank."""
    if value is None:
        return ""
    return f"{value * scale(name):{'+' if signed else ''}.{column_of(name).digits}f}"


def best_places(name: str, values: Sequence[float | None]) -> list[int]:
    """Returns the places of the values that are best as printed.

    There are none if the quantity has no direction, or if fewer than two values are known.

    Example:
        >>> best_places("ece", [0.03, 0.01001, None, 0.01004])
        [1, 3]
    """
    printed = {
        place: float(format_value(name, x))
        for place, x in enumerate(values)
        if x is not None and math.isfinite(x)
    }
    if len(printed) < 2 or name not in (*_HIGHER_IS_BETTER, *_LOWER_IS_BETTER):
        return []
    best = (max if name in _HIGHER_IS_BETTER else min)(printed.values())
    return [place for place, x in printed.items() if x == best]
