"""Calibration errors and proper scores, as pure functions. All values are fractions.

Weights are relative, and a row of weight 0 counts as absent. `correct` may be any real number
whose mean is the chance of being right.
"""

from transts_jax.metrics.binned import (
    Reliability,
    adaptive_ece,
    debiased_ece,
    debiased_rms_error,
    ece,
    mce,
    reliability,
)
from transts_jax.metrics.classwise import classwise_ece
from transts_jax.metrics.streaming import batch_sums, summarise_sums, zero_sums
from transts_jax.metrics.summary import summarise
from transts_jax.metrics.sums import MetricSums, Sums, top_label
from transts_jax.metrics.unbinned import ks, smooth_ece

__all__ = [
    "MetricSums",
    "Reliability",
    "Sums",
    "adaptive_ece",
    "batch_sums",
    "classwise_ece",
    "debiased_ece",
    "debiased_rms_error",
    "ece",
    "ks",
    "mce",
    "reliability",
    "smooth_ece",
    "summarise",
    "summarise_sums",
    "top_label",
    "zero_sums",
]
