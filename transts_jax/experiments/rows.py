"""The rows of a comparison: how each one gets its calibrator from a set of scores."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from ml_collections import ConfigDict

from transts_jax import api
from transts_jax.api.options import options_of
from transts_jax.calibrators import METHODS
from transts_jax.core.names import NameTable
from transts_jax.core.softmax import apply_temperature
from transts_jax.scores import Scores
from transts_jax.transition import ESTIMATORS
from transts_jax.transition.anchors import select_anchors

_OWN_PREDICTIONS = "Its labels are the model's own predictions, so it can only sharpen."


class Row(NamedTuple):
    """A row.

    Attributes:
        fit: Returns its calibrator.
        needs: An optional array of the scores, without which the row is not shown by default.
        note: What a reader must know of the row.
        doubtful_by_design: Whether the note stands in for the fit's warnings.
    """

    fit: Callable[[Scores, ConfigDict], api.Calibrator]
    needs: str | None = None
    note: str | None = None
    doubtful_by_design: bool = False


def _required(scores: Scores, name: str) -> Any:
    if (array := getattr(scores, name)) is None:
        raise ValueError(f"The scores have no {name}.")
    return array


def _fit(method: str, scores: Scores, options: ConfigDict, **given: Any) -> api.Calibrator:
    if "solver" in options_of(METHODS[method].fit):
        given.setdefault("solver", options.solver)
    given.setdefault("labels", scores.val_labels)
    return api.fit(scores.val_logits, method=method, class_names=scores.class_names, **given)


def _matrix_arguments(estimator: str, scores: Scores, options: ConfigDict) -> dict[str, Any]:
    """Returns the arguments by which `fit` gets the named estimator's matrix."""
    if estimator == "learned":
        return {"transition": _required(scores, "learned_transition")}
    if estimator == "hoc":
        # The training rows are more, but the network has memorised their labels.
        return {"transition": estimator, "embeddings": _required(scores, "val_embeddings")}
    chosen = {}
    if estimator == "anchor":
        chosen = {"percentile": options.percentile, "num_anchors": options.num_anchors}
    if estimator == "anchor" and options.anchor_split == "train":
        logits = _required(scores, "train_estimator_logits")
        return {"transition": api.estimate_transition(logits, **chosen)}
    return {"transition": estimator, "estimator_logits": scores.val_estimator_logits, **chosen}


def method_row(method: str, estimator: str | None, **given: Any) -> Row:
    """The row of a method, through the estimator's matrix if any. `given` goes to `fit`."""

    def fit(scores: Scores, options: ConfigDict) -> api.Calibrator:
        if estimator is None:
            return _fit(method, scores, options, **given)
        arguments = _matrix_arguments(estimator, scores, options) | given
        return _fit(method, scores, options, identity_mix=options.identity_mix, **arguments)

    return Row(fit)


def _denoised(scores: Scores, options: ConfigDict) -> api.Calibrator:
    return _fit("temperature", scores, options, labels=scores.val_logits.argmax(axis=1))


def _on_anchors(scores: Scores, options: ConfigDict, *, predicted: bool) -> api.Calibrator:
    logits = scores.present().get("val_estimator_logits", scores.val_logits)
    select = jax.jit(select_anchors, static_argnums=3)
    probs, weights = apply_temperature(logits, 1.0), jnp.ones(len(logits))
    anchors, filled = map(
        np.asarray, select(probs, weights, options.percentile, options.num_anchors)
    )
    labels = scores.val_logits.argmax(axis=1) if predicted else scores.val_labels
    is_anchor = np.isin(np.arange(len(labels)), anchors[filled])
    return _fit("temperature", scores, options, labels=labels, weights=is_anchor)


def _oracle(argument: str, array: str, what: str) -> Row:
    def fit(scores: Scores, options: ConfigDict) -> api.Calibrator:
        return _fit("temperature", scores, options, **{argument: _required(scores, array)})

    return Row(fit, array, f"An oracle: temperature scaling with {what}, unknown in practice.")


_COMPARISONS = {
    "denoise_ts": Row(_denoised, note=_OWN_PREDICTIONS, doubtful_by_design=True),
    "anchor_ts_given": Row(functools.partial(_on_anchors, predicted=False)),
    "anchor_ts_predicted": Row(
        functools.partial(_on_anchors, predicted=True),
        note=_OWN_PREDICTIONS,
        doubtful_by_design=True,
    ),
    "oracle_clean_labels": _oracle("labels", "val_clean_labels", "the clean labels"),
    "oracle_true_transition": _oracle("transition", "true_transition", "the true matrix"),
}


def choose_rows(options: ConfigDict) -> dict[str, Row]:
    """Returns the rows that `config.calibrate` asks for, by name."""
    known = {name: method_row(name, METHODS[name].default_estimator) for name in METHODS}
    table = NameTable("method", known | _COMPARISONS)
    if options.transition is not None:
        sources = dict.fromkeys([*ESTIMATORS, "learned"])
        NameTable("calibrate.transition", sources)[options.transition]
    rows = {}
    # On the command line, `a,b` without quotes arrives as one string.
    for name in [x.strip() for names in options.methods for x in names.split(",")] or table:
        rows[name] = table[name]
        if name in known and options.transition not in (None, METHODS[name].default_estimator):
            rows[f"{name}+{options.transition}"] = method_row(name, options.transition)
    return rows
