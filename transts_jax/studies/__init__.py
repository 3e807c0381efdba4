"""Tables of many runs or scores files: what a study file is written with. `study.py` runs one."""

from transts_jax.studies.folders import scores_files
from transts_jax.studies.study import (
    Axis,
    Published,
    Study,
    Table,
    axis,
    calibrators,
    load_study,
    metrics,
    vary,
)

__all__ = [
    "Axis",
    "Published",
    "Study",
    "Table",
    "axis",
    "calibrators",
    "load_study",
    "metrics",
    "scores_files",
    "vary",
]
