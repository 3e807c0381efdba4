"""What a study file describes: axes of named choices, tables of them, and the seeds to repeat."""

import contextvars
import csv
import dataclasses
import functools
import math
import re
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple, get_args

from ml_collections import ConfigDict

from transts_jax.core.files import PathLike
from transts_jax.core.names import check_choice
from transts_jax.experiments.config_files import load_config

Settings = Mapping[str, Any]
Drawing = Literal["bars", "lines", "points", "reliability", "transition"]
# The folder of the study file that is being loaded.
STUDY_FOLDER = contextvars.ContextVar[Path | None]("STUDY_FOLDER", default=None)


class Choice(NamedTuple):
    """One value of one named axis, and the settings that it stands for."""

    name: str
    label: str
    settings: Settings

    @property
    def is_metric(self) -> bool:
        """Whether it chooses what is measured, and nothing else."""
        return list(self.settings) == ["metric"]


Line = tuple[Choice, ...]


def labels_of(line: Line) -> tuple[str, ...]:
    """The labels that head a row or a column."""
    return tuple(choice.label for choice in line)


def title_of(line: Line) -> str:
    """The same labels, as one heading."""
    return " ".join(labels_of(line))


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
        self._check_labels(labels)
        return Axis(tuple(line for line in self.lines if set(labels_of(line)) & set(labels)))

    def renamed(self, labels: Mapping[str, str]) -> "Axis":
        """Gives some labels the words that a paper uses, as in `{"temperature": "TS"}`."""
        self._check_labels(labels)

        def rename(choice: Choice) -> Choice:
            return choice._replace(label=str(labels.get(choice.label, choice.label)))

        return Axis(tuple(tuple(map(rename, line)) for line in self.lines))

    def _check_labels(self, labels: Iterable[str]) -> None:
        known = dict.fromkeys(label for line in self.lines for label in labels_of(line))
        for label in labels:
            check_choice("label", label, known)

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


@dataclasses.dataclass(frozen=True)
class Published:
    """Figures from a paper.

    Attributes:
        file: A CSV laid out like the table. A row starts with its labels, and a column is headed by
            its labels, joined by spaces. Figures are as printed, so mostly in percent. Any row,
            column or cell may be missing.
        source: The paper, the table and its setting.
    """

    file: PathLike
    source: str

    @functools.cached_property
    def _rows(self) -> list[list[str]]:
        with Path(self.file).open(encoding="utf-8-sig", newline="") as file:
            return [[cell.strip() for cell in row] for row in csv.reader(file) if row] or [[]]

    def figure(self, row: Line, column: Line) -> str | None:
        """The figure for one cell, as printed."""
        headings, *rows = self._rows
        labels, heading = list(labels_of(row)), title_of(column)
        found = next((cells for cells in rows if cells[: len(labels)] == labels), [])
        text = dict(zip(headings, found, strict=False)).get(heading)
        if text and not _is_finite(text):
            raise ValueError(f"{self.file} has {text!r} under {heading!r}, which is not a number.")
        return text or None


def _is_finite(text: str) -> bool:
    try:
        return math.isfinite(float(text))
    except ValueError:
        return False


@dataclasses.dataclass(frozen=True)
class Table:
    """A grid whose every cell is one metric of one calibrator, after one run for each seed.

    A cell has the table's `settings`, then its column's, then its row's. With no settings, it
    is the ECE of the default config's network, uncalibrated.

    Attributes:
        name: Names its files, and is what `--only table=NAME` matches.
        title: Its caption.
        settings: Those of every cell; see `axis`.
        adjust: Changes each cell's config in place, for fields that depend on several axes.
        draw: Adds a figure: the cells as `bars`, `lines` or `points`, or the first seed's
            `reliability` diagram or `transition` matrix for each cell.
    """

    name: str
    title: str
    _: dataclasses.KW_ONLY
    rows: Axis
    columns: Axis
    settings: Settings = dataclasses.field(default_factory=dict)
    adjust: Callable[[ConfigDict], None] | None = None
    published: Published | None = None
    draw: Drawing | None = None

    def __post_init__(self) -> None:
        if not re.fullmatch(r"\w[\w.-]*", self.name):
            raise ValueError(f"A table's name must suit a file, and {self.name!r} does not.")
        names = ["table", *self.rows.names, *self.columns.names]
        if twice := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"In {self.name}, the axis name {twice[0]!r} is already taken.")
        if self.draw is not None:
            check_choice("drawing", self.draw, get_args(Drawing))


@dataclasses.dataclass(frozen=True)
class Study:
    """Tables that share their runs.

    Attributes:
        seeds: Those of the runs that it trains. Scores files bring their own.
        setting: Says under every table at what scale it was run.
    """

    tables: Sequence[Table]
    _: dataclasses.KW_ONLY
    seeds: Sequence[int] = (0, 1, 2)
    setting: str = ""

    def __post_init__(self) -> None:
        names = [table.name for table in self.tables]
        if not names or len(set(names)) < len(names):
            raise ValueError(f"A study needs tables with distinct names, not {names}.")
        if not self.seeds or len(set(self.seeds)) < len(self.seeds):
            raise ValueError(f"A study needs distinct seeds, not {list(self.seeds)}.")

    def extended(self, more: Axis) -> "Study":
        """Adds values, such as one more calibrator, to every table with an axis of that name."""
        tables = [
            dataclasses.replace(x, rows=x.rows.extended(more), columns=x.columns.extended(more))
            for x in self.tables
        ]
        if tables == list(self.tables):
            raise ValueError(f"No table has an axis named {more.names[0]!r}.")
        return dataclasses.replace(self, tables=tables)


def study_file(value: str) -> Path:
    """The file that `load_study` reads for this value."""
    stem, has_variant, _ = value.partition(".py:")
    return Path(f"{stem}.py" if has_variant else value).resolve()


def load_study(value: str) -> Study:
    """Loads "configs/studies/NAME.py", or its variant "configs/studies/NAME.py:VARIANT".

    Like a script, the file can import the modules that lie beside it.
    """
    folder = study_file(value).parent
    # It comes first, or the project's calibrate.py would hide a user's. It stays for late imports.
    if sys.path[:1] != [str(folder)]:
        sys.path.insert(0, str(folder))
    token = STUDY_FOLDER.set(folder)
    try:
        study = load_config(value)
    finally:
        STUDY_FOLDER.reset(token)
    if not isinstance(study, Study):
        raise ValueError(f"{value} is not a study. The config of one run goes to calibrate.py.")
    return study
