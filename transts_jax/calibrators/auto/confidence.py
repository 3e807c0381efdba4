"""The confidence map: a softmax over eight measures of how far each class trails the top one.

A network that trained on noisy labels keeps a class close to those it is often mislabelled as. So
each gap is measured against what is typical of its pair of classes, which needs no labels.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from transts_jax.core.likelihood import logit_gaps
from transts_jax.core.rows import weighted_mean
from transts_jax.core.softmax import keep_top_class, top_class

NUM_COEFFICIENTS = 8
# A rare class borrows this many average rows.
_PRIOR_ROWS = 5.0
# In typical margins. No data lie beyond, so the map must not extrapolate there.
LARGEST_GAP = 30.0
_SMALLEST_SCALE = 1e-6


class Typical(NamedTuple):
    """What the scores usually look like. Gaps are distances below the top logit.

    Attributes:
        scale: The typical margin, which is the runner-up's gap. The unit of the other two.
        class_margins: The mean margin of the rows predicted as each class.
        pair_gaps: At [i, j], the typical gap of class j in rows predicted as i.
    """

    scale: Float[Array, ""]
    class_margins: Float[Array, " k"]
    pair_gaps: Float[Array, "k k"]


class Features(NamedTuple):
    """What the map reads of each row."""

    top: Int[Array, " n"]
    gaps: Float[Array, "n k"]
    log_gaps: Float[Array, "n k"]
    log_margin: Float[Array, " n"]
    log_mean_gap: Float[Array, " n"]


def is_class(classes: Int[Array, "*n"], num_classes: int) -> Bool[Array, "*n k"]:
    """Marks each entry's class. A negative entry marks none."""
    return jax.nn.one_hot(classes, num_classes, dtype=bool)


def of_class(values: Float[Array, "n k"], classes: Int[Array, " n"]) -> Float[Array, " n"]:
    """Picks one class's value from each row."""
    return jnp.take_along_axis(values, classes[:, None], axis=1, mode="clip")[:, 0]


def margins(gaps: Float[Array, "n k"], top: Int[Array, " n"]) -> Float[Array, " n"]:
    """The smallest gap of any class but the top one."""
    return jnp.where(is_class(top, gaps.shape[1]), jnp.inf, gaps).min(axis=1)


def describe(logits: Float[Array, "n k"], weights: Float[Array, " n"]) -> Typical:
    """Measures what is typical of the scores. Weights count rows."""
    num_classes, top, gaps = logits.shape[1], top_class(logits), -logit_gaps(logits)
    # Roots and logarithms keep a few extreme rows from setting the units.
    scale = jnp.square(weighted_mean(jnp.sqrt(margins(gaps, top)), weights))
    scale = jnp.maximum(scale, _SMALLEST_SCALE)
    gaps = jnp.minimum(gaps / scale, LARGEST_GAP)
    counts = jax.ops.segment_sum(weights, top, num_classes)[:, None]

    def class_means(values: Array, overall: Array) -> Array:
        sums = jax.ops.segment_sum(weights[:, None] * values, top, num_classes)
        return (sums + _PRIOR_ROWS * overall) / (counts + _PRIOR_ROWS)

    margin, log_gaps = margins(gaps, top), jnp.log1p(gaps)
    class_margins = class_means(margin[:, None], weighted_mean(margin, weights))[:, 0]
    overall = weighted_mean(log_gaps.sum(axis=1), weights) / (num_classes - 1)
    pair_gaps = jnp.expm1(class_means(log_gaps, overall))
    return Typical(scale, jnp.maximum(class_margins, 1e-3), jnp.maximum(pair_gaps, 1e-3))


def features(typical: Typical, logits: Float[Array, "n k"]) -> Features:
    """Measures each row against what is typical."""
    top = top_class(logits)
    gaps = jnp.minimum(-logit_gaps(logits) / typical.scale, LARGEST_GAP)
    # The root lies halfway between a network that has learnt the noise and one that has not.
    relative = gaps * lax.rsqrt(typical.pair_gaps)[top]
    log_mean_gap = jnp.log(gaps.mean(axis=1) + 1e-3)
    return Features(top, relative, jnp.log1p(relative), jnp.log1p(margins(gaps, top)), log_mean_gap)


def class_probs(coefficients: Array, typical: Typical, rows: Features) -> Float[Array, "n k"]:
    """The chance of each true class. Another class than the top one may be the likeliest."""
    gap, log_gap, margin, mean_gap, bonus, reverse, own_margin, top_margin = coefficients
    log_margins = jnp.log(typical.class_margins)
    by_pair = reverse * jnp.log1p(typical.pair_gaps.T) + own_margin * log_margins[None]
    by_row = bonus + margin * rows.log_margin + mean_gap * rows.log_mean_gap
    by_row += top_margin * log_margins[rows.top]
    behind = gap * rows.gaps + log_gap * rows.log_gaps + by_pair[rows.top] + by_row[:, None]
    # The top class has odds of 1, so the sum is safe without a search for the largest.
    odds = jnp.where(is_class(rows.top, len(log_margins)), 1, jnp.exp(-jnp.maximum(behind, -30)))
    return odds * (1 / odds.sum(axis=1, keepdims=True))


def hold_top_class(probs: Float[Array, "n k"], top: Int[Array, " n"]) -> Float[Array, "n k"]:
    """Lowers any class that outranks the top one. The top class keeps its chance, if 1/K or more.

    Example:
        >>> print(jnp.round(100 * hold_top_class(jnp.array([[0.4, 0.5, 0.1]]), jnp.array([0]))))
        [[40. 40. 20.]]
    """
    is_top = is_class(top, probs.shape[1])
    confidence = jnp.maximum(jnp.sum(probs, 1, where=is_top, keepdims=True), 1 / probs.shape[1])
    capped = jnp.where(is_top, confidence, jnp.minimum(probs, confidence))
    # What the cap took is given to the classes that have room under it.
    taken = jnp.sum(probs - capped, axis=1, keepdims=True)
    room = confidence - capped
    filled = capped + room * jnp.clip(taken / jnp.maximum(room.sum(1, keepdims=True), 1e-30), 0, 1)
    return jnp.where(confidence > 1 / probs.shape[1], filled, confidence)


@jax.jit
def calibrate(params: Mapping[str, Any], logits: ArrayLike) -> Float[Array, "n k"]:
    """Returns calibrated probabilities, with the same top class as the logits."""
    logits = jnp.asarray(logits, jnp.float32)
    typical = Typical(*(params[name] for name in Typical._fields))
    rows = features(typical, logits)
    probs = class_probs(params["coefficients"], typical, rows)
    return keep_top_class(hold_top_class(probs, rows.top), logits)
