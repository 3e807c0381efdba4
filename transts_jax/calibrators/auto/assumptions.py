"""What tells label noise from the model's own mistakes, where the labels cannot.

A network that is always right, and has learnt the noise, explains the labels as well as one whose
labels are always right. Two assumptions about classifiers rule out the second reading's extremes.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from transts_jax.calibrators.auto.confidence import (
    LARGEST_GAP,
    Typical,
    is_class,
    margins,
    of_class,
)
from transts_jax.core.likelihood import logit_gaps
from transts_jax.core.rows import weighted_mean
from transts_jax.core.softmax import top_class

# A margin below this share of its class's mean is a near tie.
_NEAR_TIE = 0.3
# Scores whose margins vary less than this are decisions, and say nothing of a boundary.
_LEAST_SPREAD = 0.1
# A network that has learnt 40% pair noise to the full has this ratio, at 60% to 40%.
_LEAST_LEAD = 1.5


class Assumptions(NamedTuple):
    """The limits for one set of scores.

    Attributes:
        most_mistakes: The largest error rate that the rows near a decision boundary account for.
        runner_up: Each row's second class.
    """

    most_mistakes: Float[Array, ""]
    runner_up: Int[Array, " n"]


def assumptions_of(logits: Array, typical: Typical, weights: Array) -> Assumptions:
    """Mistakes cross a decision boundary, so few rows near one means few rows beyond it.

    With margins in units of their mean, and density d at 0, about d of the rows lie within a
    margin of the boundary, and mistakes reach about d margins deep. That bounds them by d².
    """
    top, gaps = top_class(logits), -logit_gaps(logits)
    margin = jnp.minimum(margins(gaps, top) / typical.scale, LARGEST_GAP)
    margin /= typical.class_margins[top]
    ties = jnp.sum(weights * (margin < _NEAR_TIE))
    # Counted generously, so that a small sample is bound by little.
    density = (ties + 2 * jnp.sqrt(ties + 1)) / (_NEAR_TIE * weights.sum())
    spread = weighted_mean(jnp.abs(margin - weighted_mean(margin, weights)), weights)
    most_mistakes = jnp.where(spread < _LEAST_SPREAD, 1, jnp.square(density) + 0.01)
    runner_up = top_class(jnp.where(is_class(top, logits.shape[1]), -jnp.inf, -gaps))
    return Assumptions(most_mistakes, runner_up)


def violation(limits: Assumptions, probs: Array, accuracy: Array, weights: Array) -> Array:
    """A penalty for each row, in nats, which is 0 while both assumptions hold."""
    too_many_mistakes = jnp.log(jnp.maximum(1 - accuracy, 1e-6) / limits.most_mistakes)
    second = weighted_mean(of_class(probs, limits.runner_up), weights)
    too_close = _LEAST_LEAD * second - accuracy
    return jnp.square(jax.nn.relu(too_many_mistakes)) + 10 * jnp.square(jax.nn.relu(too_close))
