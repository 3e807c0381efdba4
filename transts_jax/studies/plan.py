"""From a study's cells to the runs behind them, and the names of those runs."""

import copy
import dataclasses
import fnmatch
import functools
import hashlib
import itertools
import json
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ml_collections import ConfigDict

from transts_jax.comparison.npc import is_npc
from transts_jax.core.names import check_choice
from transts_jax.core.problems import needs_extra
from transts_jax.experiments import default_config
from transts_jax.experiments.config_files import set_field
from transts_jax.experiments.workdir import OWN_DATA, changes, digest, estimator_config
from transts_jax.report import UNCALIBRATED
from transts_jax.studies.folders import Repeats, ScoresFile
from transts_jax.studies.outcomes import MEASURES
from transts_jax.studies.own_code import own_code_digest
from transts_jax.studies.scoring import Request
from transts_jax.studies.study import Line, Settings, Study, Table

_NOT_FIELDS = {
    "config": None,
    "calibrator": UNCALIBRATED,
    "metric": "ece",
    "val_rows": None,
    "options": None,
}
_AFTER_TRAINING = ("calibrate.", "npc.")
_SET_BY_THE_STUDY = {
    "seed": "Give it seeds, or use --seeds.",
    "calibrate.methods": "Give each cell a calibrator.",
    "calibrate.transition": "Give a cell the calibrator METHOD+ESTIMATOR.",
}


class Run(NamedTuple):
    """One training, named by what decides it, so that every table and study finds the same one.

    Attributes:
        estimator: The run whose network estimates the noise, if that is another.
        file: The user's scores, which stand in for the training.
    """

    name: str
    config: ConfigDict
    estimator: "Run | None"
    file: ScoresFile | None = None

    def folder_in(self, workdir: Path) -> Path:
        """Where its outcomes are kept."""
        return (workdir / "scored" if self.file else workdir) / self.name


class Cell(NamedTuple):
    """A place in a table, with a run and a request for each seed.

    Attributes:
        seeds: That of each repeat. A scores file that is not pooled has None.
        reads_clean_labels: Whether its training is given some.
    """

    table: Table
    row: Line
    column: Line
    metric: str
    repeats: list[tuple[Run, Request]]
    seeds: Sequence[int | None]
    reads_clean_labels: bool = False

    @property
    def labels(self) -> dict[str, str]:
        return {"table": self.table.name} | {x.name: x.label for x in self.row + self.column}


@dataclasses.dataclass
class Planner:
    """Expands tables into cells. Thousands of cells share a few configs, which it builds once.

    Attributes:
        overrides: Config fields to set in every run.
        data_dirs: The `data.dir` of each data set.
        own_files: The study's file and those of `--import`, which may define methods.
    """

    overrides: Settings = dataclasses.field(default_factory=dict)
    data_dirs: Mapping[str, str] = dataclasses.field(default_factory=dict)
    own_files: Sequence[Path] = ()

    def __post_init__(self) -> None:
        self._runs: dict[Any, tuple[Run, ConfigDict]] = {}
        self._checked: set[str] = set()
        self._reads_clean_labels: dict[str, bool] = {}
        self._file_at = functools.cache(ScoresFile.at)

    def cells(self, study: Study) -> list[Cell]:
        """Returns every cell, table by table and row by row. Raises on a mistyped setting."""
        return [
            self._cell(table, row, column, study.seeds)
            for table in study.tables
            for row, column in itertools.product(table.rows.lines, table.columns.lines)
        ]

    def _cell(self, table: Table, row: Line, column: Line, seeds: Sequence[int]) -> Cell:
        fields = dict(table.settings)
        for choice in column + row:
            fields |= choice.settings
        base, calibrator, metric, val_rows, options = (fields.pop(*x) for x in _NOT_FIELDS.items())
        check_choice("metric", metric, MEASURES)
        for field, remedy in _SET_BY_THE_STUDY.items():
            if field in fields or field in self.overrides:
                raise ValueError(f"A study sets {field} itself. {remedy}")
        if "scores" in fields:
            files = fields.pop("scores")
            config = self._config_for_files(base, fields, table)
            request = self._checked_once(Request(config, calibrator, val_rows, options))
            return Cell(table, row, column, metric, *self._on_files(files, request))
        if is_npc(calibrator):
            fields["npc.enabled"] = True
        repeats = []
        for seed in seeds:
            key = id(base), table.adjust, seed, repr(sorted(fields.items()))
            if key not in self._runs:
                config = self._config(base, fields | {"seed": seed}, table.adjust)
                self._runs[key] = _run_of(config), config
                if seed == seeds[0]:
                    self._reads_clean_labels[self._runs[key][0].name] = _check_training(config)
            run, config = self._runs[key]
            repeats.append((run, Request(config, calibrator, val_rows, options)))
        first, request = repeats[0]
        self._checked_once(request)
        reads_clean_labels = self._reads_clean_labels.get(first.name, False)
        return Cell(table, row, column, metric, repeats, seeds, reads_clean_labels)

    def _checked_once(self, request: Request) -> Request:
        if request.key not in self._checked:
            request.check()
            self._checked.add(request.key)
        return request

    def _config_for_files(
        self, base: ConfigDict | None, fields: Settings, table: Table
    ) -> ConfigDict:
        if unused := [field for field in fields if not field.startswith(_AFTER_TRAINING)]:
            raise ValueError(
                f"{table.name} sets {unused[0]} for a scores file, which is already trained."
            )
        # NPC's frozen forms read the seed, and their outcomes are not stored by it.
        return self._config(base, {**fields, "seed": 0}, table.adjust)

    def _on_files(
        self, files: Any, request: Request
    ) -> tuple[list[tuple[Run, Request]], list[int | None]]:
        """Returns the repeats of a cell, and their seeds."""
        if not isinstance(files, Repeats):
            raise TypeError(f"scores cannot be {files!r}. Make its axis with scores_files(FOLDER).")
        if request.needs_network:
            raise ValueError(
                f"{request.calibrator} fine-tunes a network, and a scores file holds none. "
                "Use npc_frozen or npc_logits."
            )
        if request.runs_own_code:
            request = dataclasses.replace(request, code=self._own_code)
        found = map(self._file_at, files.by_seed.values())
        runs = [Run(file.run_name, request.config, None, file) for file in found]
        return [(run, request) for run in runs], list(files.by_seed)

    @functools.cached_property
    def _own_code(self) -> str:
        return own_code_digest(self.own_files)

    def _config(
        self, base: ConfigDict | None, fields: Settings, adjust: Callable[[ConfigDict], None] | None
    ) -> ConfigDict:
        config = default_config() if base is None else copy.deepcopy(base)
        _set(config, {**fields, **self.overrides})
        if adjust:
            adjust(config)
            _set(config, self.overrides)
        config.data.dir = self.data_dirs.get(config.data.name, config.data.dir)
        config.sweep = default_config().sweep
        return config


def _set(config: ConfigDict, fields: Settings) -> None:
    for field, value in fields.items():
        set_field(config, field, value)


def _check_training(config: ConfigDict) -> bool:
    """Finds a wrong name or option before a job has waited in a queue. It reads no data.

    Returns:
        Whether the training reads clean labels.
    """
    with needs_extra("train", "A study"):
        from transts_jax.experiments.builders import create_method
    return create_method(config, num_classes=10, num_rows=10**6).needs_clean_labels


def _run_of(config: ConfigDict) -> Run:
    config, estimator = copy.deepcopy(config), estimator_config(config)
    differing = changes(config, estimator)
    if all(field.startswith("estimator.") for field in differing):
        # It is its own estimator, and under this name it also serves the other runs as theirs.
        config.estimator = estimator.estimator
        return Run(run_name(config), config, None)
    separate = Run(run_name(estimator), estimator, None) if config.estimator.separate else None
    return Run(run_name(config), config, separate)


def check_applies(cells: Sequence[Cell], overrides: Settings, seeds: Sequence[int] | None) -> None:
    """Raises if the command changes the training of a study that has none."""
    if not all(run.file for cell in cells for run, _ in cell.repeats):
        return
    if seeds:
        raise ValueError("--seeds is for training. Choose among scores files by their pattern.")
    if unused := [field for field in overrides if not field.startswith(_AFTER_TRAINING)]:
        raise ValueError(f"This study trains nothing, so {unused[0]} would have no effect.")


def select(cells: Sequence[Cell], only: Mapping[str, Sequence[str]]) -> list[Cell]:
    """Returns the cells that have, on each named axis, a label that matches one of its patterns."""
    known: dict[str, dict[str, None]] = {}
    for cell in cells:
        for name, label in cell.labels.items():
            known.setdefault(name, {})[label] = None
    chosen = list(cells)
    for name, patterns in only.items():
        check_choice("axis", name, known)
        labels, wanted = known[name], set()
        for pattern in patterns:
            exact = [label for label in labels if label.lower() == pattern.lower()]
            matches = exact or [x for x in labels if fnmatch.fnmatch(x.lower(), pattern.lower())]
            if not matches:
                raise ValueError(
                    f"No {name} matches {pattern!r}. Choose from: {', '.join(labels)}."
                )
            wanted.update(matches)
        chosen = [cell for cell in chosen if cell.labels.get(name) in wanted]
    if not chosen:
        raise ValueError("No cell passes all of the filters.")
    return chosen


def run_name(config: ConfigDict) -> str:
    """Returns a name that follows from everything that decides the run's training.

    Published data may move. A user's files count by their place and by what they hold.
    """
    with needs_extra("train", "A study"):
        from transts_jax.data import DATASETS
    identity = {field: new for field, (_, new) in changes({}, config).items()}
    data, train, noise = config.data, config.train, config.noise
    is_own = data.name in OWN_DATA or not DATASETS.is_built_in(data.name)
    for field, place in {"data.dir": is_own and data.dir, "noise.matrix": noise.matrix}.items():
        if place:
            path = Path(place).expanduser().resolve()
            identity[field] = str(path), _contents(path)
    parts = (
        data.name,
        noise.kind if noise.kind == "none" else f"{noise.kind}{100 * noise.rate:g}",
        config.model.name,
        train.loss if train.method == "standard" else train.method,
        f"seed{config.seed}",
        digest(json.dumps(identity, sort_keys=True)),
    )
    return "-".join(parts)


@functools.cache
def _contents(path: Path) -> str:
    """A file's hash. In a folder, reading every image would be slow, so most count by size."""
    if path.is_file():
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    if not path.is_dir():
        return "missing"
    from transts_jax.data.image_files import files_under

    files = {
        name: _contents(path / name) if name.endswith(".npz") else (path / name).stat().st_size
        for name in files_under(path)
    }
    return digest(json.dumps(files))
