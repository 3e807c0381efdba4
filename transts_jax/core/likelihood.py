"""The negative log-likelihood of noisy labels: the one place where noise enters a fit."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Float

from transts_jax.core.meshes import AxisName, as_arrays, as_table, on_any_mesh
from transts_jax.core.rows import blank_masked, weighted_mean
from transts_jax.core.temperature_search import Probe

# Stands in for a logit of -inf. Its square is still finite, as second derivatives need.
LOWEST_GAP = -1e15
# Only classes that cannot have produced the label reach this cap, which keeps 0 * exp finite.
_HIGHEST_EXPONENT = 60.0


class LabelledRows(NamedTuple):
    """What the likelihood needs of each row, worked out once for all temperatures.

    Attributes:
        gaps: Logits less the row's largest.
        label_gap: The largest gap among the classes that could have produced the label.
        label_chance: P(the row's label | each true class), or None for clean labels.
        weights: The weight of each row, or None.
    """

    gaps: Float[Array, "n k"]
    label_gap: Float[Array, " n"]
    label_chance: Float[Array, "n k"] | None
    weights: Float[Array, " n"] | None


def logit_gaps(logits: ArrayLike) -> Float[Array, "... k"]:
    """Shifts each row so that its largest logit is 0 and none is infinite."""
    logits = jnp.asarray(logits, jnp.float32)
    return jnp.maximum(logits - lax.stop_gradient(logits.max(-1, keepdims=True)), LOWEST_GAP)


def label_rows(
    logits: ArrayLike, labels: ArrayLike, transition: ArrayLike | None, weights: ArrayLike | None
) -> LabelledRows:
    """Pairs logits with what their labels say about the true class."""
    logits, labels, weights = as_arrays(logits, labels, weights)
    if weights is not None and jnp.shape(weights) != jnp.shape(logits)[:-1]:
        raise ValueError(
            f"weights has shape {jnp.shape(weights)}, but logits has {jnp.shape(logits)}."
        )
    logits, labels, weights = as_table(logits, labels, weights)
    gaps, labels = logit_gaps(blank_masked(logits, weights)), blank_masked(labels, weights)
    if gaps.ndim != 2 or labels.shape != gaps.shape[:1]:
        raise ValueError(
            f"logits must have shape (N, K) and labels (N,), not {gaps.shape} and {labels.shape}."
        )
    weights = None if weights is None else jnp.asarray(weights, jnp.float32)
    if transition is None:
        return LabelledRows(
            gaps, jnp.take_along_axis(gaps, labels[:, None], 1)[:, 0], None, weights
        )

    transition = jnp.asarray(transition, jnp.float32)
    if transition.shape != (gaps.shape[1],) * 2:
        raise ValueError(
            f"transition has shape {transition.shape}, but logits has {gaps.shape[1]} classes."
        )
    return with_chances(gaps, transition.T[labels], weights)


def with_chances(gaps: Array, chances: Array, weights: Array | None) -> LabelledRows:
    """Pairs logit gaps with the chance of any observation, under each true class."""
    # What no class can produce says nothing of the logits, and must not make the loss inf.
    chances = jnp.where(chances.max(axis=1, keepdims=True) <= 0, 1e-30, chances)
    label_gap = jnp.where(chances > 0, gaps, LOWEST_GAP).max(axis=1)
    return LabelledRows(gaps, lax.stop_gradient(label_gap), chances, weights)


def row_nll(rows: LabelledRows, inverse_temperature: ArrayLike) -> Float[Array, " n"]:
    """Returns the negative log-likelihood of each row's label."""
    normaliser = jnp.exp(inverse_temperature * rows.gaps).sum(axis=1)
    losses = jnp.log(normaliser) - inverse_temperature * rows.label_gap
    if rows.label_chance is None:
        return losses
    # Shifted by label_gap, the sum holds a term that cannot underflow, however sharp the softmax.
    exponents = inverse_temperature * (rows.gaps - rows.label_gap[:, None])
    terms = rows.label_chance * jnp.exp(jnp.minimum(exponents, _HIGHEST_EXPONENT))
    return losses - jnp.log(terms.sum(axis=1))


def mean_nll(
    rows: LabelledRows, inverse_temperature: ArrayLike, axis_name: AxisName = None
) -> Float[Array, ""]:
    """Returns the weighted mean of `row_nll`."""
    return weighted_mean(row_nll(rows, inverse_temperature), rows.weights, axis_name)


@functools.partial(jax.jit, static_argnames="axis_name")
@on_any_mesh
def nll(
    logits: ArrayLike,
    labels: ArrayLike,
    temperature: ArrayLike = 1.0,
    transition: ArrayLike | None = None,
    *,
    weights: ArrayLike | None = None,
    axis_name: AxisName = None,
) -> Float[Array, ""]:
    """Mean negative log-likelihood of the labels, seen through a transition matrix.

    The loss is `-mean log (softmax(logits / temperature) @ transition)[label]`. It is
    differentiable in the logits, the temperature and the matrix, zero entries included.

    Args:
        logits: Shape (N, K), or (..., K).
        labels: Observed classes, with the leading axes of the logits.
        temperature: A positive scalar.
        transition: Shape (K, K), with true classes in rows. None means clean labels.
        weights: Shaped like the labels. A row of weight 0 is ignored.
        axis_name: Inside `shard_map` or `pmap`, the axis over which the rows are divided.

    Example:
        >>> transition = jnp.array([[0.8, 0.2], [0.4, 0.6]])
        >>> round(float(jnp.exp(-nll(jnp.zeros((1, 2)), jnp.array([0]), 1.0, transition))), 4)
        0.6
    """
    rows = label_rows(logits, labels, transition, weights)
    return mean_nll(rows, 1 / jnp.asarray(temperature, jnp.float32), axis_name)


# A short sum vectorises far better across rows, so with few classes they go on the first axis.
_MOST_CLASSES_FIRST = 256


def _cumulants(terms: Array, values: Array, order: int, axis: int) -> list[Array]:
    """Returns the sum of the terms, then the mean and the variance of `values` under them."""
    total = terms.sum(axis)
    results = [total]
    if order > 0:
        results.append(jnp.sum(terms * values, axis) / total)
    if order > 1:
        results.append(jnp.sum(terms * values * values, axis) / total - jnp.square(results[1]))
    return results


def nll_probe(rows: LabelledRows, axis_name: AxisName = None) -> Probe:
    """Returns `mean_nll` and its first two derivatives in the temperature, in closed form.

    Automatic differentiation gives the same numbers at three times the cost, and the solver spends
    all its time here. A row's loss is a difference of two log-sum-exps, and the derivatives of each
    in the inverse temperature are the mean and the variance of the logits under its softmax.
    """
    axis = 0 if rows.gaps.shape[1] <= _MOST_CLASSES_FIRST else 1
    arrange = functools.partial(jnp.moveaxis, source=1, destination=axis)
    gaps = arrange(rows.gaps)
    chances = None if rows.label_chance is None else arrange(rows.label_chance)

    def at(position: Array, order: int) -> tuple[Array, ...]:
        rate = jnp.exp(-position)
        of_all = _cumulants(jnp.exp(rate * gaps), gaps, order, axis)
        of_label: list[Array | float] = [1.0, 0.0, 0.0]
        if chances is not None:
            # Only classes that cannot have produced the label lie above `label_gap`.
            shifted = jnp.minimum(gaps - jnp.expand_dims(rows.label_gap, axis), 0)
            of_label = [*_cumulants(chances * jnp.exp(rate * shifted), shifted, order, axis)]
        columns = [jnp.log(of_all[0]) - jnp.log(of_label[0]) - rate * rows.label_gap]
        if order > 0:
            columns.append(rate * (rows.label_gap + of_label[1] - of_all[1]))
        if order > 1:
            columns.append(rate * rate * (of_all[2] - of_label[2]) - columns[1])
        return tuple(weighted_mean(column, rows.weights, axis_name) for column in columns)

    def probe(positions: Array, order: int) -> tuple[Array, ...]:
        one = functools.partial(at, order=order)
        return lax.map(one, positions) if positions.ndim else one(positions)

    return probe
