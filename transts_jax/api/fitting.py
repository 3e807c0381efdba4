"""Fitting a calibrator on any arrays."""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from numpy.typing import ArrayLike

from transts_jax.api import doubts
from transts_jax.api.auto_fitting import check_evidence, fit_auto, refuse_evidence
from transts_jax.api.blocked import BlockedScores, suits_blocks
from transts_jax.api.calibrator import Calibrator
from transts_jax.api.estimation import mix_with_identity
from transts_jax.api.options import split_options
from transts_jax.api.storage import to_plain
from transts_jax.api.whole import WholeScores
from transts_jax.calibrators import METHODS
from transts_jax.calibrators.auto import AUTO
from transts_jax.inputs.checks import (
    Floats,
    NumberedClasses,
    as_score_table,
    check_class_names,
    check_num_rows,
    check_transition,
)
from transts_jax.inputs.columns import in_class_order, matrix_in_class_order, with_class_names
from transts_jax.inputs.conversion import (
    Kind,
    Rows,
    check_rows,
    pick_kind,
)
from transts_jax.inputs.layout import ClassAxis, lay_out
from transts_jax.transition import ESTIMATORS


def methods() -> list[str]:
    """Returns the names that `fit` accepts."""
    return list(METHODS)


def fit(
    logits: ArrayLike | None = None,
    labels: ArrayLike | None = None,
    *,
    method: str = "auto",
    probs: ArrayLike | None = None,
    transition: ArrayLike | str | None = None,
    noise_rate: float | None = None,
    verified_labels: ArrayLike | None = None,
    estimator_logits: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    class_names: Sequence[str] | None = None,
    class_axis: ClassAxis = None,
    mask: ArrayLike | None = None,
    identity_mix: float | None = None,
    **options: Any,
) -> Calibrator:
    """Fits a calibrator on held-out scores and their labels, which may be noisy.

    Args:
        logits: Shape (N, K), or (N,) for the log-odds of class 1.
        labels: The observed class of each row: an index, or one of `class_names`. "auto" also
            takes shape (N, annotators), with -1 where an annotator gave no label.
        method: One of `methods()`.
        probs: Probabilities, in place of `logits`. Shape (N,) is the probability of class 1.
        transition: P(observed j | true i) at [i, j], or the name of an estimator. Without it,
            "auto" finds the noise itself, "transts" and "nts" estimate the matrix from anchors,
            and the rest trust the labels.
        noise_rate: For "auto": the share of wrong labels, if it is known.
        verified_labels: For "auto": the true class of the rows that were checked, and -1 elsewhere.
        estimator_logits: Logits on the same rows from the network to estimate the matrix with.
            By default the classifier's own scores are used.
        weights: One for each row. A weight of 0 drops the row.
        class_names: One for each class, in the order of the columns. A frame's columns are
            matched to them by name, or else supply them.
        class_axis: For scores with extra axes, such as pixels or tokens: the axis of the classes,
            or "none" if every entry is a binary score. Labels have the other axes.
        mask: True where a position counts. The others may hold anything, such as an ignore label.
        identity_mix: A share from 0 to 1 of the identity to mix into an ill-conditioned matrix.
        **options: Those of the method, such as `bounds` or `top_label`, and those of the
            estimator, such as `percentile` or `embeddings`.

    Raises:
        ValueError, TypeError: On bad input, naming the argument and its first bad row.

    Warns:
        CalibrationWarning: When there is a reason to doubt the fit.
    """
    kind, values = pick_kind(logits, probs)
    values, class_names = with_class_names(values, kind, class_names)
    table, layout = lay_out(values, kind, class_axis, mask)
    layout.require_rows()
    names = check_class_names(class_names, max(table.shape[1], 2))
    estimator_logits = in_class_order(estimator_logits, "estimator_logits", names)
    if "embeddings" in options:
        options["embeddings"] = layout.rows(options["embeddings"], "embeddings")
    with layout.naming_positions():
        calibrator = _fit_table(
            table,
            kind,
            layout.rows(labels, "labels"),
            method=method,
            transition=matrix_in_class_order(transition, names),
            noise_rate=noise_rate,
            verified_labels=layout.rows(verified_labels, "verified_labels"),
            estimator_logits=layout.table(estimator_logits, "estimator_logits"),
            weights=layout.weights(weights),
            class_names=names,
            identity_mix=identity_mix,
            options=options,
        )
    if isinstance(names, NumberedClasses):
        # The file holds names as text, and `infer_classes` must read labels as this fit did.
        calibrator.diagnostics["numbered_classes"] = True
    doubts.warn(calibrator.diagnostics["warnings"])
    return calibrator


def _fit_table(
    table: Floats,
    kind: Kind,
    labels: Any,
    *,
    method: str,
    transition: Any,
    noise_rate: float | None,
    verified_labels: Any,
    estimator_logits: Any,
    weights: Any,
    class_names: Sequence[str] | None,
    identity_mix: float | None,
    options: dict[str, Any],
) -> Calibrator:
    if str(method).startswith("npc"):
        raise ValueError("NPC is fitted on training rows, by fit_npc or the command `transts npc`.")
    chosen = METHODS[method]
    if chosen is AUTO:
        evidence = check_evidence(table, kind, labels, verified_labels, weights, class_names)
        rows = evidence.rows
    else:
        refuse_evidence(method, labels, noise_rate=noise_rate, verified_labels=verified_labels)
        rows = check_rows(table, kind, labels, weights, class_names)
    if noise_rate is not None and transition is not None:
        raise TypeError("Pass noise_rate or transition, not both: the matrix holds the rate.")

    if transition is None:
        transition = chosen.default_estimator
    estimator_name = transition if isinstance(transition, str) else None
    estimator = None if estimator_name is None else ESTIMATORS[estimator_name]
    what = f"The method {method!r}" + ("" if estimator else ", with no matrix to estimate,")
    if estimator is None and estimator_logits is not None:
        raise TypeError(f"{what} has no use for estimator_logits.")
    if transition is None and identity_mix is not None:
        raise TypeError("identity_mix needs transition=.")
    method_options, estimator_options = split_options(
        options, rows.num_classes, what, chosen.fit, estimator
    )

    hold: Any = BlockedScores if suits_blocks(table, chosen, estimator) else WholeScores
    scores = functools.cache(lambda: hold(table, kind, kind, rows))
    matrix = support = None
    diagnostics: dict[str, Any] = {"num_rows": len(rows.labels)}
    if estimator is not None:
        if estimator_logits is None:
            source = scores()
        else:
            other = _estimator_table(estimator_logits, len(table), rows.num_classes)
            source = hold(other, "logits", "estimator_logits", rows)
        matrix, support = source.estimate(estimator, estimator_options)
        diagnostics |= {"estimator": estimator_name, "support": support}
    elif transition is not None:
        matrix = check_transition(transition, rows.num_classes)
    if matrix is not None:
        matrix = mix_with_identity(matrix, identity_mix)

    if chosen is AUTO:
        calibrator = fit_auto(table, kind, evidence, matrix, noise_rate, diagnostics)
    else:
        calibrator = _fit_through(matrix, method, method_options, scores(), kind, rows, diagnostics)
    if matrix is not None:
        calibrator.diagnostics["warnings"] += doubts.about_transition(
            matrix, support, rows.class_names
        )
    return calibrator


def _fit_through(
    matrix: Floats | None,
    method: str,
    method_options: dict[str, Any],
    scores: WholeScores | BlockedScores,
    kind: Kind,
    rows: Rows,
    diagnostics: dict[str, Any],
) -> Calibrator:
    chosen = METHODS[method]
    # The identity means clean labels, for which the solvers have a shorter way.
    noise = None if matrix is None or np.array_equal(matrix, np.eye(len(matrix))) else matrix
    params, status = jax.device_get(scores.fit(chosen, noise, method_options))
    zero_gap = None if chosen.reads_probs else scores.zero_gap
    params = {"transition": matrix, "zero_gap": zero_gap, **params}
    calibrator = Calibrator(
        method=method,
        num_classes=rows.num_classes,
        class_names=rows.class_names and tuple(rows.class_names),
        kind=kind,
        params={name: np.array(value, "f4") for name, value in params.items() if value is not None},
        diagnostics=to_plain({**diagnostics, **status}),
    )
    calibrator.diagnostics["warnings"] = [
        *doubts.about_data(scores.sample, kind, rows, scores.predicts_every_label()),
        *doubts.about_solver(calibrator.temperature, status, noise_aware=noise is not None),
    ]
    return calibrator


def _estimator_table(estimator_logits: ArrayLike, num_rows: int, num_classes: int) -> Floats:
    table = as_score_table(estimator_logits, "estimator_logits", convert=False)
    check_num_rows(table, "estimator_logits", num_rows, "labels")
    if (found := max(table.shape[1], 2)) != num_classes:
        raise ValueError(f"estimator_logits has {found} classes, not {num_classes}.")
    return table
