"""Estimators of the label-noise transition matrix.

An estimator is `estimate(logits, labels, *, weights=None, **options) -> TransitionEstimate`.
"""

from collections.abc import Callable

from transts_jax.core.names import NameTable
from transts_jax.transition.anchors import anchor_estimate
from transts_jax.transition.estimate import TransitionEstimate

__all__ = ["ESTIMATORS", "Estimator", "TransitionEstimate"]

Estimator = Callable[..., TransitionEstimate]

ESTIMATORS: NameTable[Estimator] = NameTable("transition estimator", {"anchor": anchor_estimate})
