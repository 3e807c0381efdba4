"""The rows or the columns of a table, built from named choices by `*` and `+`."""

import dataclasses
from collections.abc import Mapping
from typing import Any, NamedTuple

Settings = Mapping[str, Any]


class Choice(NamedTuple):
    """One value of one named axis, and the settings that it stands for."""

    name: str
    label: str
    settings: Settings


Line = tuple[Choice, ...]


def labels_of(line: Line) -> tuple[str, ...]:
    """The labels that head a row or a column."""
    return tuple(choice.label for choice in line)


@dataclasses.dataclass(frozen=True)
class Axis:
    """Rows or columns. `a * b` has every pair, and `a + b` has those of `a`, then those of `b`."""

    lines: tuple[Line, ...] = ((),)

    def __post_init__(self) -> None:
        if not self.lines:
            raise ValueError("An axis needs at least one value.")
        if len({tuple(choice.name for choice in line) for line in self.lines}) > 1:
            raise ValueError("Axes that are added must have the same names, in the same order.")
        if len(set(map(labels_of, self.lines))) < len(self.lines):
            raise ValueError(f"The axis {' × '.join(self.names)} has a label twice.")

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(choice.name for choice in self.lines[0])

    def __mul__(self, other: "Axis") -> "Axis":
        return Axis(tuple(outer + inner for outer in self.lines for inner in other.lines))

    def __add__(self, other: "Axis") -> "Axis":
        return Axis(self.lines + other.lines)

    def only(self, *labels: str) -> "Axis":
        """The lines that have one of these labels."""
        known = dict.fromkeys(label for line in self.lines for label in labels_of(line))
        if unknown := [label for label in labels if label not in known]:
            raise ValueError(f"Unknown label {unknown[0]!r}. Choose from: {', '.join(known)}.")
        return Axis(tuple(line for line in self.lines if set(labels_of(line)) & set(labels)))

    def extended(self, more: "Axis") -> "Axis":
        """Adds the values of a single axis after those of the same name, if there are any."""
        if len(more.names) != 1:
            raise ValueError("Extend by one axis at a time.")
        if more.names[0] not in self.names:
            return self
        place = self.names.index(more.names[0])
        last_of_kind = {labels_of(x[:place] + x[place + 1 :]): x for x in self.lines}
        lines = []
        for line in self.lines:
            lines.append(line)
            if any(line is last for last in last_of_kind.values()):
                lines += [line[:place] + added + line[place + 1 :] for added in more.lines]
        return Axis(tuple(lines))


def axis(name: str, choices: Mapping[str, Settings]) -> Axis:
    """An axis with settings for each label.

    Args:
        name: What `--only` calls it.
        choices: Settings by label. A setting is a dotted config field, or one of `config` (the
            `ConfigDict` to start from), `calibrator`, `options`, `metric` and `val_rows`.
    """
    return Axis(tuple((Choice(name, str(label), dict(x)),) for label, x in choices.items()))


def vary(field: str, *values: Any, name: str | None = None) -> Axis:
    """An axis over the values of one setting, which also names it unless `name` is given."""
    return axis(name or field, {str(value): {field: value} for value in values})


def calibrators(*names: str) -> Axis:
    """An axis over rows of `results.csv`, such as `uncalibrated`, `transts` and `npc`."""
    return vary("calibrator", *names)


def metrics(*names: str) -> Axis:
    """An axis over what is measured, such as `ece` and `temperature`."""
    return vary("metric", *names)
