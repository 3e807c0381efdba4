"""An audit's intervals and rules in a JAX program, by the code that `transts_jax.audit` runs."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float

from transts_jax.core.meshes import AxisName, on_each_shard, reduce_rows
from transts_jax.core.rows import blank_masked, row_weights
from transts_jax.guarantees import sets, thresholds
from transts_jax.guarantees.intervals import Cells, Checks, Quantity, Spread, spread_of
from transts_jax.guarantees.sampling import LEAST_CHECKS, MOST_STRATA, RandomSample


class Interval(NamedTuple):
    """A value for fresh rows from the table's source, and the ends of its interval."""

    value: Float[Array, ""]
    low: Float[Array, ""]
    high: Float[Array, ""]


class ThresholdFit(NamedTuple):
    """A rule that accepts the rows whose confidence is at least `cutoff`.

    Attributes:
        cutoff: It is infinite if the sample can promise nothing.
        share: The share of the audited rows that are accepted.
        estimate: The best estimate of their precision, or NaN if there are none.
    """

    cutoff: Float[Array, ""]
    share: Float[Array, ""]
    estimate: Float[Array, ""]


class _Table(NamedTuple):
    """Rows with their sample. `is_sound` is whether each stratum has the checks for a variance."""

    values: Any
    readings: list[Any]
    weights: Any
    checks: Checks
    is_sound: Bool[Array, ""]

    @classmethod
    def of(cls, values: Array, columns: dict[str, Any]) -> "_Table":
        answers, drawn, strata, chances = (columns[x] for x in (*RandomSample._fields, "chances"))
        strata = jnp.zeros(len(values), jnp.int32) if strata is None else strata
        weights = jnp.where(strata >= 0, row_weights(columns["weights"], len(values)), 0)
        is_counted, strata = weights > 0, blank_masked(strata, weights)
        drawn = is_counted & (answers >= 0 if drawn is None else drawn.astype(bool))
        sizes, counts = (
            jnp.bincount(strata, x.astype(jnp.int32), length=MOST_STRATA)
            for x in (is_counted, drawn)
        )
        is_sound = (counts >= jnp.minimum(sizes, LEAST_CHECKS)).all() & (strata < MOST_STRATA).all()
        sizes, counts = sizes.astype(jnp.float32), counts.astype(jnp.float32)
        sample: Any = jnp.arange(len(values)), jnp.where(drawn, answers, -1), strata, sizes, counts
        values, chances = (blank_masked(x.astype(jnp.float32), weights) for x in (values, chances))
        checks = Checks(*sample)._replace(drawn=drawn)
        return cls(values, [chances], weights / weights.max(), checks, is_sound)

    def spread(self, quantity: Quantity, cells: Cells | None = None) -> Spread:
        cells = cells or Cells(0 * self.checks.strata)
        return spread_of(quantity, self.weights, self.checks, cells)

    def is_right(self) -> Quantity:
        return Quantity.is_class(self.values.argmax(axis=1), self.readings, self.checks)

    def interval(self, quantity: Quantity, level: Any) -> Interval:
        value, *ends = (x[0] for x in self.spread(quantity).interval(level))
        ends = [jnp.where(self.is_sound, *x) for x in zip(ends, quantity.limits, strict=True)]
        return Interval(*map(jnp.asarray, (value, *ends)))


def _of_sample(
    function: Callable[[_Table, Any], Any],
    values: ArrayLike,
    sample: RandomSample,
    chances: ArrayLike | None,
    weights: ArrayLike | None,
    axis_name: AxisName,
    settings: Any,
) -> Any:
    if not isinstance(sample, RandomSample):
        raise TypeError(
            "sample must be plan.sample(answers), or RandomSample(answers) if the verified rows "
            "were drawn at random with equal chances."
        )
    values = jnp.asarray(values)
    chances = values if chances is None else chances
    if jnp.shape(chances) != values.shape:
        raise ValueError(f"chances must have the shape {values.shape}, not {jnp.shape(chances)}.")
    columns = {**sample._asdict(), "chances": chances, "weights": weights}
    settings = jax.tree.map(lambda x: jnp.asarray(x, jnp.float32), settings)

    def of_table(values: Array, columns: dict[str, Any], settings: Any) -> Any:
        return function(_Table.of(values, columns), settings)

    return reduce_rows(
        functools.partial(on_each_shard, of_table), values, columns, settings, axis_name
    )


@functools.partial(jax.jit, static_argnames="axis_name")
def estimate_accuracy(
    probs: ArrayLike,
    sample: RandomSample,
    *,
    chances: ArrayLike | None = None,
    level: ArrayLike = 0.9,
    weights: ArrayLike | None = None,
    axis_name: AxisName = None,
) -> Interval:
    """How often the top class is the true one, with an interval that holds whatever the noise.

    With fewer than two checks in some stratum, the interval runs from 0 to 1.

    Args:
        probs: The predictions, shape (..., K).
        sample: The verified rows.
        chances: A guess at each row's true class, shape (..., K), such as `infer_classes` gives.
            It may be wrong, but a good one narrows the interval. None takes `probs`.
        level: How often the interval should hold the true value.
        weights: Shape (...). A row of weight 0 is ignored.
        axis_name: Inside `shard_map` or `pmap`, the axis over which the rows are divided.

    Example:
        >>> probs = jnp.tile(jnp.array([0.8, 0.2]), (1000, 1))
        >>> answers = jnp.full(1000, -1).at[:90].set(0).at[90:100].set(1)
        >>> print(*(f"{x:.2f}" for x in estimate_accuracy(probs, RandomSample(answers))))
        0.90 0.84 0.95
    """

    def estimate(table: _Table, level: Array) -> Interval:
        return table.interval(table.is_right(), level)

    return _of_sample(estimate, probs, sample, chances, weights, axis_name, level)


@functools.partial(jax.jit, static_argnames=("is_count", "axis_name"))
def estimate_mean(
    values: ArrayLike,
    sample: RandomSample,
    *,
    chances: ArrayLike,
    limits: tuple[ArrayLike, ArrayLike] = (0.0, 1.0),
    is_count: bool = False,
    level: ArrayLike = 0.9,
    weights: ArrayLike | None = None,
    axis_name: AxisName = None,
) -> Interval:
    """The mean of any quantity that depends on the true class, such as a loss or a cost.

    Args:
        values: Shape (..., K): each row's value if its true class were each class in turn.
        limits: The least and the most that the value of a fresh row could be.
        is_count: Whether every value is 0 or 1, as for the noise rate.
        sample, chances, level, weights, axis_name: As for `estimate_accuracy`.
    """

    def estimate(table: _Table, settings: Any) -> Interval:
        quantity = Quantity.entry_of(table.values, table.readings, table.checks)
        return table.interval(quantity._replace(limits=settings[0], is_count=is_count), settings[1])

    return _of_sample(estimate, values, sample, chances, weights, axis_name, (limits, level))


@functools.partial(jax.jit, static_argnames="axis_name")
def fit_threshold(
    probs: ArrayLike,
    sample: RandomSample,
    *,
    precision: ArrayLike = 0.95,
    chances: ArrayLike | None = None,
    level: ArrayLike = 0.9,
    weights: ArrayLike | None = None,
    axis_name: AxisName = None,
) -> ThresholdFit:
    """The rule that accepts the most rows of which at least `precision` are shown to be right.

    The other arguments are those of `estimate_accuracy`.
    """

    def fit(table: _Table, promise: Any) -> ThresholdFit:
        confidence, weights = table.values.max(axis=1), table.weights
        cutoffs, cells = thresholds.candidates(confidence, weights > 0)
        claimed = cells.total(weights * confidence) / cells.total(weights)
        right = table.spread(table.is_right(), cells)
        index = thresholds.last_safe(right, claimed, *promise)
        found = cutoffs[index], right.mass[0, index] / right.mass[0, -1], right.value[index]
        pairs = zip(found, (jnp.inf, 0, jnp.nan), strict=True)
        return ThresholdFit(*(jnp.where((index >= 0) & table.is_sound, *pair) for pair in pairs))

    return _of_sample(fit, probs, sample, chances, weights, axis_name, (precision, level))


@jax.jit
def apply_threshold(fit: ThresholdFit, probs: ArrayLike) -> Bool[Array, "..."]:
    """Marks the rows to accept, for probabilities of shape (..., K)."""
    return thresholds.accepted(fit.cutoff, jnp.asarray(probs, jnp.float32))


@functools.partial(jax.jit, static_argnames=("per_class", "axis_name"))
def fit_sets(
    probs: ArrayLike,
    sample: RandomSample,
    *,
    coverage: ArrayLike = 0.9,
    per_class: bool = False,
    chances: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    axis_name: AxisName = None,
) -> Float[Array, " k"]:
    """The least probability at which each class is offered, so that sets reach the coverage.

    With `per_class`, that holds for the rows of each true class apart. A class whose coverage the
    sample cannot support gets 0. The other arguments are those of `estimate_accuracy`.
    """

    def fit(table: _Table, coverage: Any) -> Array:
        probs, readings, weights, checks, is_sound = table
        curves = sets.coverages(probs, readings[0], weights, checks, per_class)
        first, shares = curves.cutoffs(coverage), curves.covered[:, 0] / weights.sum()

        def target(index: Array) -> Array:
            missed = table.spread(sets.misses(probs, first, index, readings, checks))
            return sets.target(coverage, missed, shares[index])

        cutoffs = curves.cutoffs(lax.map(target, jnp.arange(len(first))))
        return jnp.broadcast_to(jnp.where(is_sound, cutoffs, 0), probs.shape[1:])

    return _of_sample(fit, probs, sample, chances, weights, axis_name, coverage)


@jax.jit
def apply_sets(cutoffs: ArrayLike, probs: ArrayLike) -> Bool[Array, "... k"]:
    """Marks the classes of each row's set, for probabilities of shape (..., K)."""
    return sets.members(jnp.asarray(cutoffs), jnp.asarray(probs, jnp.float32))
