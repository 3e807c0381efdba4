"""Tables of many runs: what a study file is written with. `study.py` runs one."""

from transts_jax.studies.axes import Axis, axis, calibrators, metrics, vary
from transts_jax.studies.published import Published
from transts_jax.studies.study import Study, Table, load_study

__all__ = [
    "Axis",
    "Published",
    "Study",
    "Table",
    "axis",
    "calibrators",
    "load_study",
    "metrics",
    "vary",
]
