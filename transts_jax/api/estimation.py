"""Estimating the transition matrix from any arrays."""

import inspect
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from transts_jax.api import doubts
from transts_jax.api.options import check_option, split_options
from transts_jax.inputs.checks import Floats, check_embeddings
from transts_jax.inputs.columns import with_class_names
from transts_jax.inputs.conversion import TO_LOGITS, Rows, check_rows, pick_kind
from transts_jax.inputs.layout import ClassAxis, lay_out
from transts_jax.transition import ESTIMATORS, Estimator


def run_estimator(
    estimator: Estimator, logits: Any, rows: Rows, options: dict[str, Any]
) -> tuple[Floats, NDArray[Any]]:
    """Returns the matrix and its support, given checked logits and the estimator's options."""
    if "embeddings" in options:
        embeddings = rows.select(options["embeddings"], "embeddings", check_embeddings)
        options = options | {"embeddings": embeddings}
    matrix, support = estimator(logits, rows.labels, weights=rows.weights, **options)
    return np.array(matrix), np.array(support)


def mix_with_identity(matrix: Floats, identity_mix: float | None) -> Floats:
    """Trades some bias for a better condition number, as the paper suggests."""
    if identity_mix is None:
        return matrix
    share = check_option("identity_mix", identity_mix, len(matrix))
    return share * np.eye(len(matrix), dtype=np.float32) + (1 - share) * matrix


def estimate_transition(
    logits: ArrayLike | None = None,
    labels: ArrayLike | None = None,
    *,
    method: str = "anchor",
    probs: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    class_names: Sequence[str] | None = None,
    class_axis: ClassAxis = None,
    mask: ArrayLike | None = None,
    identity_mix: float | None = None,
    return_support: bool = False,
    **options: Any,
) -> Any:
    """Estimates P(observed j | true i), as a matrix of shape (K, K) whose rows sum to 1.

    The arguments are those of `fit`, except that `method` names the estimator. Anchors never
    read the labels, so they may then be left out.

    Returns:
        The matrix. With `return_support`, also how many rows of data stand behind each of its rows.
    """
    estimator = ESTIMATORS[method]
    kind, values = pick_kind(logits, probs)
    values, class_names = with_class_names(values, kind, class_names)
    table, layout = lay_out(values, kind, class_axis, mask)
    layout.require_rows()
    labels = layout.rows(labels, "labels")
    if "embeddings" in options:
        options["embeddings"] = layout.rows(options["embeddings"], "embeddings")
    if labels is None and inspect.signature(estimator).parameters["labels"].default is None:
        labels = np.zeros(len(table), np.int32)
    what = f"The estimator {method!r}"
    with layout.naming_positions():
        rows = check_rows(table, kind, labels, layout.weights(weights), class_names)
        (checked,) = split_options(options, rows.num_classes, what, estimator)
        matrix, support = run_estimator(
            estimator, rows.select(table, kind, TO_LOGITS[kind]), rows, checked
        )
    matrix = mix_with_identity(matrix, identity_mix)
    doubts.warn(doubts.about_transition(matrix, support, rows.class_names))
    return (matrix, support) if return_support else matrix
