"""The derivatives of `nll` in the temperature, in closed form.

Automatic differentiation gives the same numbers at three times the cost, and the solver spends all
its time here. A row's loss is a difference of two log-sum-exps, and the derivatives of each in the
inverse temperature are the mean and the variance of the logits under its softmax.
"""

import functools

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array

from transts_jax.core.likelihood import LabelledRows
from transts_jax.core.rows import weighted_mean
from transts_jax.core.sharding import AxisName
from transts_jax.core.temperature_search import Probe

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
    """Returns the probe of `mean_nll`, up to order 2."""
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
