"""Finding a fitted calibrator's scores in another table."""

from typing import Any, NamedTuple

from transts_jax.api import Calibrator
from transts_jax.inputs.checks import Floats
from transts_jax.tables.families import splits
from transts_jax.tables.layout import Layout
from transts_jax.tables.matching import Matcher
from transts_jax.tables.names import NameIndex, fold, listed
from transts_jax.tables.score_columns import Candidates
from transts_jax.tables.table import Table

# The entry of `diagnostics` in which `transts fit` records how it read its table.
RECORD = "table"


class Matched(NamedTuple):
    """Where the scores are.

    Attributes:
        members: Positions among the candidates, in the order of the calibrator's classes.
        classes: The calibrator's names, or else those that the table has, or else numbers.
        flipped: Whether a single score is that of the first class, and not of the second.
    """

    members: list[int]
    classes: list[str]
    flipped: bool = False

    def oriented(self, scores: Floats, kind: str) -> Floats:
        """Returns checked scores as the calibrator takes them."""
        return scores if not self.flipped else 1 - scores if kind == "probs" else -scores


def recorded(calibrator: Calibrator, field: str) -> Any:
    """Returns what is known of the table that it was fitted on: None if that was in Python."""
    record = calibrator.diagnostics.get(RECORD)
    return record.get(field) if isinstance(record, dict) else None


def match_calibrator(
    calibrator: Calibrator,
    table: Table,
    candidates: Candidates,
    sample: Floats,
    kind: str,
    layout: Layout,
) -> Matched:
    """Matches by name, and by position only where there are no names to go by."""
    count, own_names = calibrator.num_classes, calibrator.class_names
    classes = list(own_names or layout.classes or map(str, range(count)))
    if len(classes) != count:
        raise ValueError(f"--classes has {len(classes)} names, but the calibrator has {count}.")
    in_file = table.class_names if len(table.class_names) == len(candidates.names) else ()
    if candidates.in_list and in_file:
        candidates = candidates._replace(names=list(in_file))
        if not own_names:
            return Matched(list(range(count)), _checked_count(list(in_file), count))

    fitted_on, index = recorded(calibrator, "score_columns") or [], NameIndex(candidates.names)
    same = [place for name in fitted_on if (place := index.find(name)) is not None]
    usable = len(same) == len(fitted_on) > 0 and kind == calibrator.kind and not candidates.certain
    if usable and len(same) == 1 and layout.positive is None:
        return Matched(same, classes)
    # What flags settled at the fit need not be said again.
    if usable and len(same) == count and recorded(calibrator, "by_flags"):
        return Matched(same, classes)
    matcher = Matcher(candidates, sample, kind)
    nameless = candidates.in_list and candidates.names[0] == "0"
    if not nameless and (family := matcher.by_classes(classes)):
        return Matched(family.members, classes)

    family = matcher.by_labels({})
    names = [candidates.names[member] for member in family.members]
    if len(names) == 1 and count == 2:
        if len(fitted_on) == 2 and not candidates.certain:
            raise ValueError(
                f"The calibrator was fitted on {listed(fitted_on)}, but only {names[0]!r} is here. "
                "If that is a binary score, name it with --scores."
            )
        return Matched(family.members, classes, is_flipped(names[0], classes, layout))
    _checked_count(names, count)
    if family.numbered:
        return Matched(family.members, classes)
    if own_names and not candidates.certain:
        raise ValueError(
            f"The columns {listed(names)} are not named for the classes {listed(classes)}. Give "
            "them in that order with --scores."
        )
    table.notes.append(f"Took {listed(names)} as the calibrator's classes, in that order.")
    return Matched(family.members, classes if own_names or layout.classes else family.stems)


def _checked_count(names: list[str], count: int) -> list[str]:
    if len(names) != count:
        raise ValueError(
            f"It has scores for {len(names)} classes ({listed(names)}), but the calibrator has "
            f"{count}. Name the score columns with --scores."
        )
    return names


def _is_named_for(column: str, name: str) -> bool:
    return any(fold(stem) == fold(name) for _, stem in splits(column))


def is_flipped(column: str, classes: list[str], layout: Layout) -> bool:
    """Whether a single score is that of the first of the two classes."""
    if layout.positive is None:
        flipped = _is_named_for(column, classes[0]) and not _is_named_for(column, classes[1])
        if not flipped or classes[0] != "0":
            return flipped
        # A bare 0 is what pandas and this reader call a column that has no name.
        if column.strip() == "0":
            return False
        raise ValueError(
            f"{column!r} could be the score of class 0 or 1. Say which with --positive."
        )
    if (positive := NameIndex(classes).find(layout.positive)) is None:
        raise ValueError(f"--positive must be one of {listed(classes)}.")
    return positive == 0
