"""Ablations of TransTS as one compiled call."""

from transts_jax.sweeps.axes import default_percentiles
from transts_jax.sweeps.result import SweepResult
from transts_jax.sweeps.stack import bootstrap_rows
from transts_jax.sweeps.sweeping import sweep

__all__ = ["SweepResult", "bootstrap_rows", "default_percentiles", "sweep"]
