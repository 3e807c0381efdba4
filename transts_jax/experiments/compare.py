"""Fitting every method on one set of scores, and scoring each on the test rows."""

import copy
import dataclasses
import functools

from ml_collections import ConfigDict

from transts_jax import api
from transts_jax.api.noisy_evaluation import noise_of_test_labels
from transts_jax.api.options import check_option
from transts_jax.core.names import NameTable
from transts_jax.experiments.rows import choose_rows
from transts_jax.report import Comparison
from transts_jax.report.judge import Entry, Judge
from transts_jax.scores import Scores

_MEMORISED = "It was fitted on rows that the classifier was trained on, which misleads it."


def check_options(options: ConfigDict) -> None:
    """Raises on a mistake in `config.calibrate`."""
    choose_rows(options)
    for name, choices in {"solver": ("newton", "grid"), "anchor_split": ("val", "train")}.items():
        NameTable(f"calibrate.{name}", dict.fromkeys(choices))[options[name]]
    for name in ("percentile", "num_anchors", "identity_mix"):
        if options[name] is not None:
            check_option(name, options[name], num_classes=2)


def compare_methods(scores: Scores, options: ConfigDict, title: str = "") -> Comparison:
    """Scores the uncalibrated logits and each row of `config.calibrate`."""
    check_options(options)
    rows = {
        name: row
        for name, row in choose_rows(options).items()
        if options.methods or row.needs is None or row.needs in scores.present()
    }
    if scores.val_in_training:
        rows = {name: x._replace(note=_MEMORISED) for name, x in rows.items() if options.methods}
    judge = Judge({"logits": scores.test_logits}, scores.test_labels, noise_of_test_labels(scores))
    results = judge.results(
        {
            name: Entry(
                functools.partial(row.fit, scores, options), row.note, row.doubtful_by_design
            )
            for name, row in rows.items()
        }
    )
    if scores.training_note:
        notes = scores.training_note, *results[0].notes
        results[0] = dataclasses.replace(results[0], notes=notes)

    def transts(percentile: float) -> api.Calibrator:
        changed = copy.deepcopy(options)
        changed.percentile = percentile
        return rows["transts"].fit(scores, changed)

    fitted = {result.method: result.calibrator for result in results if result.calibrator}
    return Comparison(
        title=title,
        results=results,
        num_fit_rows=len(scores.val_labels) if rows else 0,
        num_test_rows=len(scores.test_labels),
        num_classes=scores.num_classes,
        class_names=scores.class_names,
        correction=judge.noise,
        findings=fitted.get("auto"),
        sensitivity=judge.sensitivity(transts) if "transts" in fitted else {},
        true_transition=scores.true_transition,
    )
