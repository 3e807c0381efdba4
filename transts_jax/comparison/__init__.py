"""Comparing calibration methods: one pipeline for tables, runs and studies."""

from transts_jax.comparison.pipeline import compare
from transts_jax.comparison.results import UNCALIBRATED, Comparison, Result

__all__ = ["UNCALIBRATED", "Comparison", "Result", "compare"]
