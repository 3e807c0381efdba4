"""The host layer: it checks any caller's arrays, runs the pure core, and raises or warns."""

from transts_jax.api.calibrator import Calibrator, load
from transts_jax.api.evaluation import evaluate
from transts_jax.api.fitting import estimate_transition, fit, methods

__all__ = ["Calibrator", "estimate_transition", "evaluate", "fit", "load", "methods"]
