"""Isotonic regression (Zadrozny and Elkan, 2002)."""

import numpy as np
from jaxtyping import Array

from transts_jax.calibrators.binary import Problem, Vector, fit_on_host, interpolate, pool_ties
from transts_jax.calibrators.method import Fitted, Method


def _fit_curve(problem: Problem) -> dict[str, Vector]:
    # Imported here, since scipy.optimize would add a quarter of a second to every start.
    from scipy.optimize import isotonic_regression

    scores, weights, targets = pool_ties(problem.scores, problem.weights, problem.targets)
    values = np.clip(isotonic_regression(targets, weights=weights).x, 0, 1)
    # Only the two ends of a flat stretch are needed.
    rises = np.diff(values, prepend=-1, append=2) > 0
    ends = rises[:-1] | rises[1:]
    return {"knots": scores[ends], "values": values[ends]}


def fit_isotonic(
    probs: Array,
    labels: Array,
    transition: Array | None = None,
    *,
    weights: Array | None = None,
    top_label: bool = False,
) -> Fitted:
    """Fits the non-decreasing map with the least squared error."""
    return fit_on_host(_fit_curve, probs, labels, transition, weights, top_label)


ISOTONIC = Method(fit_isotonic, interpolate, traceable=False, reads_probs=True)
