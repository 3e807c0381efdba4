"""Estimators of the label-noise transition matrix.

An estimator is `estimate(logits, labels, *, weights=None, **options) -> TransitionEstimate`.
"""

from collections.abc import Callable

from transts_jax.core.names import NameTable
from transts_jax.transition.anchors import anchor_estimate, patrini_estimate
from transts_jax.transition.counting import confident_learning_estimate, dual_t_estimate
from transts_jax.transition.estimate import TransitionEstimate
from transts_jax.transition.hoc import hoc_estimate
from transts_jax.transition.joint import auto_estimate

__all__ = ["ESTIMATORS", "Estimator", "TransitionEstimate"]

Estimator = Callable[..., TransitionEstimate]

ESTIMATORS: NameTable[Estimator] = NameTable(
    "transition estimator",
    {
        "anchor": anchor_estimate,
        "patrini": patrini_estimate,
        "dual_t": dual_t_estimate,
        "confident_learning": confident_learning_estimate,
        "hoc": hoc_estimate,
        "auto": auto_estimate,
    },
)
