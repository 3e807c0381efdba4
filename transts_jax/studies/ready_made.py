"""The study that `study.py --scores` runs, with no study file."""

from collections.abc import Sequence

from transts_jax.calibrators import METHODS
from transts_jax.comparison import UNCALIBRATED
from transts_jax.studies.study import Axis, Study, Table, calibrators

_BASELINES = (UNCALIBRATED, "temperature", "vector", "transts", "auto")


def study_of(files: Axis, methods: Sequence[str] = (), metrics: Sequence[str] = ()) -> Study:
    """A table and a figure for each metric. The default methods are baselines and the user's."""
    own = [name for name in METHODS if not METHODS.is_built_in(name)]
    compared = calibrators(*(methods or [*_BASELINES, *own]))
    # A page is taller than it is wide.
    rows, columns = sorted([compared, files], key=lambda axis: len(axis.lines), reverse=True)
    title = "Calibration methods, fitted on the validation rows and scored on the test rows"
    tables = [
        Table(name, title, rows=rows, columns=columns, settings={"metric": name}, draw="points")
        for name in dict.fromkeys(metrics or ["ece"])
    ]
    return Study(tables)
