"""The columns of a pandas frame of scores, which name the classes."""

import math
import numbers
from collections.abc import Sequence
from typing import Any

from transts_jax.inputs import checks
from transts_jax.inputs.checks import is_pandas

_PREFIXES = ("prob_", "probs_", "proba_", "p_", "logit_", "logits_", "score_")


def column_titles(values: Any) -> list[str] | None:
    """None unless `values` is a frame whose columns were given names or numbers."""
    if not is_pandas(values, "DataFrame"):
        return None
    columns = list(values.columns)
    if not all(isinstance(column, str | numbers.Real) for column in columns):
        return None
    titles = [str(column) for column in columns]
    if columns == list(range(len(columns))):
        return None
    if len(set(titles)) < len(titles):
        repeated = next(title for index, title in enumerate(titles) if title in titles[:index])
        raise ValueError(f"The frame has two columns named {repeated!r}.")
    return titles


def _is_number(title: str) -> bool:
    try:
        return math.isfinite(float(title))
    except ValueError:
        return False


def _names_in(titles: list[str]) -> tuple[str, ...]:
    prefix = next((x for x in _PREFIXES if all(title.startswith(x) for title in titles)), "")
    names = tuple(title.removeprefix(prefix) for title in titles)
    return checks.NumberedClasses(names) if all(map(_is_number, names)) else names


def in_class_order(values: Any, name: str, class_names: Sequence[str] | None) -> Any:
    """Picks a frame's column for each class. A frame that names no class is read by position."""
    titles = column_titles(values)
    if titles is None:
        return values
    names = class_names or [str(index) for index in range(len(titles))]
    places = {title: place for place, title in enumerate(titles)}
    complete = [x for x in ("", *_PREFIXES) if all(x + each in places for each in names)]
    if len(complete) > 1:
        first, second = (prefix + names[0] for prefix in complete[:2])
        raise ValueError(f"{name} has both {first!r} and {second!r}. Pass one set of columns.")
    if complete:
        return values.iloc[:, [places[complete[0] + each] for each in names]]
    found = [each for each in names if any(x + each in places for x in ("", *_PREFIXES))]
    is_binary_score = len(titles) == 1 and len(names) == 2 and found == [names[1]]
    if class_names and found and not is_binary_score:
        lacking = next((each for each in names if each not in found), names[-1])
        raise ValueError(
            f"{name} has no column for the class {lacking!r}. Its columns are matched by name; "
            "to match them by position, pass frame.to_numpy()."
        )
    return values


def with_class_names(values: Any, name: str, class_names: Any) -> tuple[Any, Any]:
    """Returns the scores in the order of the classes, and the names: given, or else a frame's."""
    titles = column_titles(values)
    if titles is None:
        return values, class_names
    if class_names is None:
        return values, _names_in(titles) if len(titles) > 1 else None
    names = checks.check_class_names(class_names, len(class_names))
    return in_class_order(values, name, names), names


def matrix_in_class_order(transition: Any, class_names: Sequence[str] | None) -> Any:
    """Matches the rows and the columns of a frame, such as a cross-tabulation, to the classes."""
    if not is_pandas(transition, "DataFrame"):
        return transition
    names = None if class_names is None else checks.check_class_names(class_names, len(class_names))
    by_columns = in_class_order(transition, "transition", names)
    return in_class_order(by_columns.T, "the index of transition", names).T
