"""Ablations of TransTS as one compiled call."""

from transts_jax.sweeps.batching import bootstrap_rows
from transts_jax.sweeps.sweeping import SweepResult, default_percentiles, sweep

__all__ = ["SweepResult", "bootstrap_rows", "default_percentiles", "sweep"]
