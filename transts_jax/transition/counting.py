"""Estimators that read how the labels fall against the model's predictions."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Float

from transts_jax.calibrators.auto import Votes, fit_jointly
from transts_jax.core.likelihood import logit_gaps
from transts_jax.core.rows import blank_rows, row_weights
from transts_jax.options import Percentile
from transts_jax.transition.anchors import count_predictions, patrini_estimate
from transts_jax.transition.estimate import TransitionEstimate, from_row_sums


def _count(classes: Array, labels: Array, weights: Array, num_classes: int) -> Float[Array, "k k"]:
    return jnp.zeros((num_classes,) * 2, jnp.float32).at[classes, labels].add(weights)


def _rows_per_class(classes: Array, weights: Array, num_classes: int) -> Array:
    return jnp.zeros(num_classes, jnp.int32).at[classes].add((weights > 0).astype(jnp.int32))


@jax.jit
def dual_t_estimate(
    logits: ArrayLike,
    labels: ArrayLike,
    *,
    percentile: Percentile = None,
    weights: ArrayLike | None = None,
) -> TransitionEstimate:
    """Dual-T (Yao et al., 2020): Patrini's matrix, times that from prediction to label.

    It relies on a sharp network. One that outputs the exact noisy posterior has the noise counted
    twice.
    """
    to_prediction = patrini_estimate(logits, percentile=percentile, weights=weights).transition
    logits, labels = blank_rows(logits, labels, weights)
    weights, (_, num_classes) = row_weights(weights, len(logits)), logits.shape
    predicted = logits.argmax(axis=1)
    support = _rows_per_class(predicted, weights, num_classes)
    to_label = from_row_sums(_count(predicted, labels, weights, num_classes), support).transition
    product = jnp.matmul(to_prediction, to_label, precision=lax.Precision.HIGHEST)
    return from_row_sums(product, support)


@jax.jit
def confident_learning_estimate(
    logits: ArrayLike, labels: ArrayLike, *, weights: ArrayLike | None = None
) -> TransitionEstimate:
    """Confident learning (Northcutt, Jiang and Chuang, 2021), for out-of-sample predictions.

    A row counts toward a class whose probability reaches its mean over the rows labelled so.
    Unlike cleanlab, this does not round the rescaled counts to whole numbers.
    """
    logits, labels = blank_rows(logits, labels, weights)
    weights, (_, num_classes) = row_weights(weights, len(logits)), logits.shape
    weights *= jnp.sum(weights > 0) / weights.sum()
    probs = jax.nn.softmax(logit_gaps(logits))
    labelled = weights[:, None] * jax.nn.one_hot(labels, num_classes, dtype=jnp.float32)
    label_counts = labelled.sum(axis=0)
    thresholds = jnp.maximum(jnp.sum(labelled * probs, axis=0) / label_counts, 2e-6)
    candidates = (probs >= thresholds[None] - 1e-6) & (label_counts > 0)[None]

    num_candidates = candidates.sum(axis=1)
    guesses = jnp.where(num_candidates > 1, probs.argmax(axis=1), candidates.argmax(axis=1))
    confident = jnp.where(num_candidates > 0, weights, 0)
    joint = jnp.maximum(
        _count(guesses, labels, confident, num_classes), jnp.eye(num_classes, dtype="f4")
    )
    joint *= (label_counts / joint.sum(axis=0))[None]
    return from_row_sums(joint, _rows_per_class(guesses, confident, num_classes))


def auto_estimate(
    logits: Any, labels: Any, *, weights: ArrayLike | None = None
) -> TransitionEstimate:
    """Fits the noise together with a confidence map."""
    votes = Votes(jnp.asarray(labels)[:, None])
    params, _ = fit_jointly(logits, votes, weights=weights)
    counted = row_weights(weights, len(logits)) > 0
    support = count_predictions(jnp.asarray(logits), counted)
    return from_row_sums(jnp.asarray(params["transition"]) * (support > 0)[:, None], support)
