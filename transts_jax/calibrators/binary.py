"""Calibrating many classes with maps of one probability: of the top label, or one-vs-rest.

The top label's map has one-dimensional parameters. One-vs-rest has a row of them for each class.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from numpy.typing import NDArray

from transts_jax.calibrators.method import Fitted, Params
from transts_jax.core.rows import blank_rows, row_weights
from transts_jax.core.targets import clean_correctness, clean_targets

Vector = NDArray[np.float64]


class Problem(NamedTuple):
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
    fit_curve: Callable[[Problem], dict[str, Vector]],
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
        curves.append(fit_curve(Problem(*table[:, np.argsort(table[0])])))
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
