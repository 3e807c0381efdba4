"""What a study file describes: tables, and the seeds over which each cell is repeated."""

import dataclasses
import re
from collections.abc import Callable, Sequence
from typing import Literal, get_args

from ml_collections import ConfigDict

from transts_jax.core.names import check_choice
from transts_jax.experiments.config_files import load_config
from transts_jax.studies.axes import Axis, Settings
from transts_jax.studies.published import Published

Drawing = Literal["bars", "lines", "reliability", "transition"]


@dataclasses.dataclass(frozen=True)
class Table:
    """A grid whose every cell is one metric of one calibrator, after one run for each seed.

    A cell has the table's `settings`, then its column's, then its row's. Without further word it
    is the ECE of the uncalibrated default config.

    Attributes:
        name: Names its files, and is what `--only table=NAME` matches.
        title: Its caption.
        settings: Those of every cell; see `axis`.
        adjust: Changes each cell's config in place, for fields that depend on several axes.
        draw: Adds a figure: the cells as `bars` or `lines`, or the first seed's `reliability`
            diagram or `transition` matrix for each cell.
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


def load_study(value: str) -> Study:
    """Loads "configs/studies/NAME.py", or its variant "configs/studies/NAME.py:VARIANT"."""
    study = load_config(value)
    if not isinstance(study, Study):
        raise ValueError(f"{value} is not a study. The config of one run goes to calibrate.py.")
    return study
