"""Fitting `auto`, which also takes crowds, verified rows and a known noise rate."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from numpy.typing import NDArray

from transts_jax.api import doubts, findings
from transts_jax.api.blocked import BlockedScores
from transts_jax.api.calibrator import Calibrator
from transts_jax.api.options import check_option
from transts_jax.api.storage import to_plain
from transts_jax.calibrators.auto import Votes, fit_jointly
from transts_jax.inputs import checks
from transts_jax.inputs.blocks import pad_block, padded_height
from transts_jax.inputs.checks import Floats, Ints
from transts_jax.inputs.conversion import Kind, Rows
from transts_jax.inputs.votes import Crowd, check_optional_labels, check_votes, is_crowd

# Past this size the error of the noise model far outweighs that of the sample.
_MOST_ROWS, _MOST_SCORES, _LEAST_ROWS_PER_CLASS = 100_000, 2**22, 20
_LEAST_PADDED_ROWS = 512


class Evidence(NamedTuple):
    """What is known of the true classes, for the rows that count.

    Attributes:
        rows: With one label for each row: the verified one, or else the majority's.
        crowd: All the noisy labels.
        verified: The true class, or -1.
    """

    rows: Rows
    crowd: Crowd
    verified: Ints


def check_evidence(
    table: Floats,
    kind: Kind,
    labels: Any,
    verified_labels: Any,
    weights: Any,
    class_names: Sequence[Any] | None,
) -> Evidence:
    """Checks what goes with a table of scores. Drops the rows of weight 0 or with no label."""
    shape = len(table), max(table.shape[1], 2)
    names = checks.check_class_names(class_names, shape[1])
    weights = None if weights is None else checks.check_weights(weights, len(table), kind)
    ignored = None if weights is None else weights == 0
    where: dict[str, Any] = {"scores_name": kind, "class_names": names, "ignored": ignored}
    verified = np.full(len(table), -1, np.int32)
    if verified_labels is not None:
        verified = check_optional_labels(verified_labels, "verified_labels", *shape, **where)
    # A lone -1 more often means labels of -1 and 1 than a missing one.
    if np.ndim(checks.as_array(labels, "labels")) != 2:
        unasked = (verified >= 0) | (False if ignored is None else ignored)
        checks.check_labels(labels, *shape, scores_name=kind, class_names=names, ignored=unasked)
    crowd = check_votes(labels, *shape, **where)
    single = np.where(verified >= 0, verified, crowd.majority())
    kept = single >= 0
    if not (crowd.labels[kept] >= 0).any():
        hint = " If every label is verified, pass them as labels, with noise_rate=0."
        raise ValueError("labels holds no label: every entry is missing." + hint * bool(kept.any()))
    weights = None if weights is None else weights[kept]
    rows = Rows(shape[1], single[kept], weights, names, None if kept.all() else ~kept)
    return Evidence(rows, crowd.take(kept), verified[kept])


def refuse_evidence(method: str, labels: Any, **given: Any) -> None:
    """Raises if a method other than `auto` was given what only that can use."""
    if unused := [name for name, value in given.items() if value is not None]:
        raise TypeError(f"The method {method!r} has no use for {unused[0]}. Use method='auto'.")
    if is_crowd(labels):
        raise ValueError(
            f"labels must hold one value for each row, but has shape {np.shape(labels)}. Only "
            "method='auto' takes a column for each annotator."
        )


def _rows_to_fit(evidence: Evidence) -> NDArray[np.intp]:
    """All the rows, or a fixed random sample of a large table with its verified rows."""
    num_classes, (num_rows, num_votes) = evidence.rows.num_classes, evidence.crowd.labels.shape
    limit = min(_MOST_SCORES // (num_classes * num_votes), _MOST_ROWS)
    limit = max(limit, _LEAST_ROWS_PER_CLASS * num_classes)
    if num_rows <= limit:
        return np.arange(num_rows)
    shuffled = np.random.default_rng(0).permutation(num_rows)
    return np.union1d(shuffled[:limit], shuffled[evidence.verified[shuffled] >= 0][: limit // 10])


def fit_auto(
    table: Floats,
    kind: Kind,
    evidence: Evidence,
    transition: Floats | None,
    noise_rate: Any,
    diagnostics: dict[str, Any],
) -> Calibrator:
    """Returns the calibrator, whose diagnostics hold the findings and any doubts."""
    rows, crowd, verified = evidence
    if noise_rate is not None:
        noise_rate = check_option("noise_rate", noise_rate, rows.num_classes)
    scores, chosen = BlockedScores(table, kind, kind, rows), _rows_to_fit(evidence)
    # Compiling takes longer than most fits, so rows of weight 0 let similar sizes share a program.
    height = padded_height(len(chosen), rows.num_classes, _LEAST_PADDED_ROWS)
    padded = functools.partial(pad_block, height=height)
    fitted = fit_jointly(
        padded(scores.logits_of(chosen)),
        jax.tree.map(padded, Votes(*crowd.take(chosen)[:2])),
        transition,
        weights=padded(np.ones(len(chosen)) if rows.weights is None else rows.weights[chosen]),
        noise_rate=noise_rate,
        verified_labels=padded(verified[chosen]),
        num_annotators=crowd.num_annotators,
    )
    params, found = jax.device_get(fitted)
    if scores.zero_gap is not None:
        params["zero_gap"] = scores.zero_gap
    calibrator = Calibrator(
        method="auto",
        num_classes=rows.num_classes,
        class_names=rows.class_names and tuple(rows.class_names),
        kind=kind,
        params={name: np.array(value, "f4") for name, value in params.items()},
        diagnostics={},
    )

    found |= {"num_rows_fitted": len(chosen), "num_verified": np.sum(verified >= 0)}
    if crowd.num_annotators:
        odds = params["annotator_odds"] * found["noise_rate"] / (1 - found["noise_rate"] + 1e-9)
        found["annotator_noise_rates"] = odds / (1 + odds)
    places = np.arange(len(table)) if rows.ignored is None else np.flatnonzero(~rows.ignored)
    found["confused_pairs"] = findings.confused_pairs(calibrator)
    found["likely_wrong_labels"] = findings.likely_wrong_labels(
        calibrator, table, places, crowd, verified
    )
    warnings = [
        *doubts.about_data(scores.sample, kind, rows, scores.predicts_every_label()),
        *doubts.about_solver(None, found, noise_aware=True),
        *findings.doubts(found, rows.num_classes),
    ]
    words = {"summary": " ".join(findings.summary(found)), "warnings": warnings}
    return dataclasses.replace(calibrator, diagnostics=to_plain(diagnostics | found | words))
