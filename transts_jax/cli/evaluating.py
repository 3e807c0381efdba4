"""What `transts evaluate` does."""

import argparse
from typing import Any

from transts_jax import api
from transts_jax.cli.inputs import noise_options, read_labelled
from transts_jax.cli.output import print_json, with_flags
from transts_jax.core.progress import say
from transts_jax.core.runtime import use_persistent_cache
from transts_jax.report import table as cells
from transts_jax.report.labels import Labelled, check_labelled
from transts_jax.report.verdict import correction_caveat, print_words

_WITH_RANGES = ("accuracy", "ece", "adaptive_ece", "nll", "brier")
_NUM_RESAMPLES = 400


def evaluate(arguments: argparse.Namespace) -> None:
    """Prints the metrics of the table's scores, or of what a calibrator makes of them."""
    use_persistent_cache()
    calibrator = arguments.calibrator and api.load(arguments.calibrator)
    table = read_labelled(arguments, calibrator)
    for note in table.notes:
        say(note)
    rows = check_labelled(
        table.kind,
        table.scores,
        table.labels,
        table.verified_labels,
        table.weights,
        table.class_names,
    )
    if table.embeddings is not None:
        rows = rows._replace(embeddings=table.embeddings[rows.places])
    on_given_labels = rows.judge(None).metrics(calibrator)
    if arguments.clean_labels and arguments.json:
        return print_json(on_given_labels)

    noise = None
    if not arguments.clean_labels:
        best = _corrected(rows, calibrator)
        noise = best.noise_of_labels(best.fit("auto", **noise_options(arguments, table)))
        noise.diagnostics["warnings"] += rows.judge(noise).doubts(calibrator)
        for doubt in noise.diagnostics["warnings"]:
            say(f"warning: {with_flags(doubt)}")
    judge = rows.judge(noise)

    def with_ranges(applied: api.Calibrator | None) -> dict[str, float]:
        values = judge.metrics(applied)
        names = [name for name in _WITH_RANGES if name in values]
        return values | judge.metrics(applied, metrics=names, num_resamples=_NUM_RESAMPLES)

    metrics = with_ranges(calibrator)
    if noise and arguments.json:
        return print_json(metrics | about_correction(noise) | {"uncorrected": on_given_labels})

    columns = {"Calibrated" if calibrator else "Value": metrics}
    if calibrator:
        columns["Uncalibrated"] = with_ranges(None)
    if noise:
        print_words(correction_caveat(noise))
        columns["Uncorrected (misleading)"] = on_given_labels
    lines = [
        [cells.heading(name), *(cells.format_with_range(name, x) for x in columns.values())]
        for name in on_given_labels
    ]
    title = f"{len(judge.labels):,} rows, with 90% ranges"
    cells.print_cells(["Metric", *columns], lines, title)


def _corrected(rows: Labelled, calibrator: api.Calibrator | None) -> Labelled:
    """The noise is best read from NPC's output, since what NPC fixes would pass for noise."""
    if not isinstance(calibrator, api.Corrector):
        return rows
    given: dict[str, Any] = {rows.kind: rows.scores, "embeddings": rows.embeddings}
    return rows._replace(kind="logits", scores=calibrator.uncapped_logits(**given))


def about_correction(noise: api.Calibrator | None) -> dict[str, Any]:
    """The JSON fields that say whether the metrics were corrected, and by how much noise."""
    if noise is None:
        return {"noise_corrected": False}
    found = noise.diagnostics
    return {
        "noise_corrected": True,
        **{x: found[x] for x in ("noise_rate", "noise_rate_low", "noise_rate_high") if x in found},
        "note": correction_caveat(noise),
        "warnings": [with_flags(doubt) for doubt in found["warnings"]],
    }
