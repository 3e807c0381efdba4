"""Ablations of any method, as compiled programs."""

from transts_jax.sweeps.batching import bootstrap_rows, subset_rows
from transts_jax.sweeps.result import SweepResult
from transts_jax.sweeps.sweeping import default_percentiles, sweep

__all__ = ["SweepResult", "bootstrap_rows", "default_percentiles", "subset_rows", "sweep"]
