"""Calibration by splines (Gupta et al., 2021), which maps the top label alone."""

import functools

import numpy as np
from jaxtyping import Array

from transts_jax.calibrators.binary import Problem, Vector, fit_on_host, interpolate, pool_ties
from transts_jax.calibrators.method import Fitted, Method

# A larger table is thinned to this many points by rank, and as many by confidence.
_TABLE_POINTS = 1000


def _fit_curve(problem: Problem, num_knots: int) -> dict[str, Vector]:
    # Imported here, since scipy.interpolate would slow every start.
    from scipy.interpolate import CubicSpline

    scores, targets, _, weights = problem
    distinct, totals, gaps = pool_ties(scores, weights, targets - scores)
    _, group, sizes = np.unique(scores, return_inverse=True, return_counts=True)
    # Tied rows share their gap and weight, so that their order cannot matter.
    shares = (totals / sizes)[group] / totals.sum()
    ranks = np.cumsum(shares) - shares / 2 - shares[0] / 2
    ranks /= ranks[-1] or 1
    if len(scores) < num_knots:
        slopes = np.full(len(scores), np.average(gaps, weights=totals))
    else:
        basis = CubicSpline(np.linspace(0, 1, num_knots), np.eye(num_knots), bc_type="natural")
        root, drift = np.sqrt(shares), np.cumsum(shares * gaps[group])
        heights = np.linalg.lstsq(root[:, None] * basis(ranks), root * drift)[0]
        slopes = basis(ranks, 1) @ heights
    values = distinct + np.bincount(group, slopes) / sizes

    by_rank = np.linspace(0, len(distinct) - 1, _TABLE_POINTS).round().astype(int)
    by_score = np.searchsorted(distinct, np.linspace(distinct[0], distinct[-1], _TABLE_POINTS))
    kept = np.union1d(by_rank, by_score)
    return {"knots": distinct[kept], "values": values[kept]}


def fit_spline(
    probs: Array,
    labels: Array,
    transition: Array | None = None,
    *,
    weights: Array | None = None,
    num_knots: int = 6,
) -> Fitted:
    """Adds to the confidence the slope of a spline through the running `correct - confidence`."""
    if num_knots < 2:
        raise ValueError(f"num_knots must be at least 2, not {num_knots}.")
    fit_curve = functools.partial(_fit_curve, num_knots=num_knots)
    return fit_on_host(fit_curve, probs, labels, transition, weights, top_label=True)


SPLINE = Method(fit_spline, interpolate, keeps_top_class=True, traceable=False, reads_probs=True)
