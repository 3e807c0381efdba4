"""Calibration errors and proper scores, as pure functions. All values are fractions."""

from transts_jax.metrics.binned import Reliability, adaptive_ece, classwise_ece, ece, reliability
from transts_jax.metrics.summary import summarise, top_label

__all__ = [
    "Reliability",
    "adaptive_ece",
    "classwise_ece",
    "ece",
    "reliability",
    "summarise",
    "top_label",
]
