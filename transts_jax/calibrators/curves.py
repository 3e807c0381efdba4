"""Calibrators that map one probability by a curve: histogram, isotonic and spline.

They map the top label's confidence, with one-dimensional parameters, or each class against the
rest, with a row of parameters for each class.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float
from numpy.typing import NDArray

from transts_jax.calibrators.method import Fitted, Method, Params
from transts_jax.core.binning import NUM_BINS, bin_sums, equal_width_bins
from transts_jax.core.rows import blank_rows, row_weights
from transts_jax.core.targets import clean_correctness, clean_targets
from transts_jax.options import Count, Flag

Vector = NDArray[np.float64]


class BinaryProblem(NamedTuple):
    """One binary problem, in rising order of score.

    Attributes:
        scores: The probability to calibrate.
        targets: Unbiased estimates of whether its event is true.
        observed: 1 or 0, for whether the given label says so.
        weights: Positive weights.
    """

    scores: Vector
    targets: Vector
    observed: Vector
    weights: Vector


def binary_problems(
    probs: Array, labels: Array, transition: Array | None, weights: Array | None, top_label: bool
) -> tuple[Array, Array]:
    """Returns scores and their targets: of shape (N,) for the top label, or else (K, N)."""
    probs, labels = blank_rows(probs, labels, weights)
    if top_label:
        return probs.max(axis=1), clean_correctness(probs, labels, transition)
    return probs.T, clean_targets(labels, transition, probs.shape[1]).T


_compiled_problems = jax.jit(binary_problems, static_argnums=4)


def fit_on_host(
    fit_curve: Callable[[BinaryProblem], dict[str, Vector]],
    probs: Array,
    labels: Array,
    transition: Array | None,
    weights: Array | None,
    top_label: bool,
) -> Fitted:
    """Fits maps whose size depends on the data. Shorter ones repeat their last entry."""
    shares = np.asarray(row_weights(weights, len(probs)), float)
    kept = shares > 0
    scores, targets = _compiled_problems(probs, labels, transition, weights, top_label)
    _, observed = _compiled_problems(probs, labels, None, weights, top_label)
    curves = []
    for columns in zip(*map(np.atleast_2d, (scores, targets, observed)), strict=True):
        table = np.stack([*columns, shares])[:, kept]
        curves.append(fit_curve(BinaryProblem(*table[:, np.argsort(table[0])])))
    params = {}
    for name in curves[0]:
        size = max(len(curve[name]) for curve in curves)
        rows = [np.pad(curve[name], (0, size - len(curve[name])), "edge") for curve in curves]
        params[name] = np.array(rows[0] if top_label else rows, np.float32)
    return Fitted(params, {})


def pool_ties(scores: Vector, weights: Vector, *values: Vector) -> tuple[Vector, ...]:
    """Returns each distinct sorted score, its total weight, and the weighted mean of each value."""
    starts = np.flatnonzero(np.diff(scores, prepend=-np.inf))
    totals = np.add.reduceat(weights, starts)
    return scores[starts], totals, *(np.add.reduceat(weights * x, starts) / totals for x in values)


def apply_curves(curve: Callable[..., Array], probs: Array, *tables: Array) -> Array:
    """Maps the top confidence, or each class's probability before normalising the rows."""
    if tables[0].ndim == 1:
        return curve(probs.max(axis=1), *tables)
    mapped = jax.vmap(curve)(probs.T, *tables).T
    totals = mapped.sum(axis=1, keepdims=True)
    return jnp.where(totals > 1e-30, mapped / totals, probs / probs.sum(axis=1, keepdims=True))


@jax.jit
def interpolate(params: Params, probs: Array) -> Float[Array, "n ..."]:
    """Applies maps that are linear between their `knots`, and flat beyond them."""

    def curve(scores: Array, knots: Array, values: Array) -> Array:
        return jnp.clip(jnp.interp(scores, knots, values), 0, 1)

    return apply_curves(curve, probs, params["knots"], params["values"])


@functools.partial(jax.jit, static_argnames=("top_label", "num_bins"))
def fit_histogram(
    probs: Array,
    labels: Array,
    transition: Array | None = None,
    *,
    weights: Array | None = None,
    top_label: Flag = False,
    num_bins: Count = NUM_BINS,
) -> Fitted:
    """Zadrozny and Elkan (2001): the mean target of each equal-width bin, or else its midpoint."""
    shares = row_weights(weights, len(probs))
    midpoints = (jnp.arange(num_bins, dtype=jnp.float32) + 0.5) / num_bins

    def fit_curve(problem: tuple[Array, Array]) -> Array:
        scores, targets = problem
        bins = equal_width_bins(scores, num_bins)
        mass = bin_sums(bins, shares, num_bins)
        means = jnp.clip(bin_sums(bins, shares * targets, num_bins) / mass, 0, 1)
        return jnp.where(mass > 0, means, midpoints)

    problems = binary_problems(probs, labels, transition, weights, top_label)
    return Fitted(
        {"values": fit_curve(problems) if top_label else lax.map(fit_curve, problems)}, {}
    )


@jax.jit
def apply_histogram(params: Params, probs: Array) -> Array:
    """Looks each score up in its bin."""

    def curve(scores: Array, values: Array) -> Array:
        return values[equal_width_bins(scores, len(values))]

    return apply_curves(curve, probs, params["values"])


HISTOGRAM = Method(fit_histogram, apply_histogram, reads_probs=True)


def _isotonic_curve(problem: BinaryProblem) -> dict[str, Vector]:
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
    top_label: Flag = False,
) -> Fitted:
    """Zadrozny and Elkan (2002): the non-decreasing map with the least squared error."""
    return fit_on_host(_isotonic_curve, probs, labels, transition, weights, top_label)


ISOTONIC = Method(fit_isotonic, interpolate, traceable=False, reads_probs=True)


# A larger table is thinned to this many points by rank, and as many by confidence.
_TABLE_POINTS = 1000


def _spline_curve(problem: BinaryProblem, num_knots: int) -> dict[str, Vector]:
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
    num_knots: Count = 6,
) -> Fitted:
    """Gupta et al. (2021), for the top label alone.

    It adds to the confidence the slope of a spline through the running `correct - confidence`.
    """
    if num_knots < 2:
        raise ValueError(f"num_knots must be at least 2, not {num_knots}.")
    fit_curve = functools.partial(_spline_curve, num_knots=num_knots)
    return fit_on_host(fit_curve, probs, labels, transition, weights, top_label=True)


SPLINE = Method(fit_spline, interpolate, keeps_top_class=True, traceable=False, reads_probs=True)
