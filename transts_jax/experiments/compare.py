"""Fitting every method on one set of scores, and scoring each on the test rows."""

import os
import warnings

from ml_collections import ConfigDict

from transts_jax import api
from transts_jax.api.options import check_option
from transts_jax.core.names import NameTable
from transts_jax.core.problems import CalibrationWarning
from transts_jax.core.progress import progress_bar
from transts_jax.core.softmax import apply_temperature
from transts_jax.experiments.rows import Row, choose_rows
from transts_jax.report import UNCALIBRATED, Judge, Result
from transts_jax.scores import Scores


def check_options(options: ConfigDict) -> None:
    """Raises on a mistake in `config.calibrate`."""
    choose_rows(options)
    for name, choices in {"solver": ("newton", "grid"), "anchor_split": ("val", "train")}.items():
        NameTable(f"calibrate.{name}", dict.fromkeys(choices))[options[name]]
    for name in ("percentile", "num_anchors", "identity_mix"):
        if options[name] is not None:
            check_option(name, options[name], num_classes=2)


def compare_methods(
    scores: Scores, options: ConfigDict, noise: api.Calibrator | None = None
) -> list[Result]:
    """Returns a result for the uncalibrated scores and for each row of `config.calibrate`.

    `noise` is that of the test labels, for which the metrics are then corrected.
    """
    check_options(options)
    rows = {
        name: row
        for name, row in choose_rows(options).items()
        if options.methods or row.needs is None or row.needs in scores.present()
    }
    judge = Judge(scores.test_labels, noise)
    results = [Result(UNCALIBRATED, *judge.of_probs(apply_temperature(scores.test_logits, 1.0)))]
    with progress_bar("Calibrating", len(rows)) as advance:
        for name, row in rows.items():
            try:
                results.append(_fit_and_score(name, row, scores, options, judge))
            # Whatever goes wrong in one method, the others' results are still worth having.
            except Exception as error:
                if os.environ.get("TRANSTS_TRACEBACK"):
                    raise
                reason = str(error).partition("\n")[0] or type(error).__name__
                results.append(Result(name, notes=(f"Failed: {reason}",)))
            advance(name)
    return results


def _fit_and_score(
    name: str, row: Row, scores: Scores, options: ConfigDict, judge: Judge
) -> Result:
    # The outputs show each warning beside its method.
    with warnings.catch_warnings(action="ignore", category=CalibrationWarning):
        calibrator = row.fit(scores, options)
    scored = judge.of_calibrator(calibrator, logits=scores.test_logits)
    notes = [] if row.doubtful_by_design else calibrator.diagnostics["warnings"]
    return Result(name, *scored, calibrator, (*filter(None, [row.note]), *notes))
