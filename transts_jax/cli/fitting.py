"""What `transts fit` does."""

import argparse
from collections.abc import Iterator
from typing import Any

import numpy as np

from transts_jax.api import Calibrator, fit
from transts_jax.api.options import options_of
from transts_jax.calibrators import METHODS
from transts_jax.cli.inputs import LabelledScores, noise_options, read_labelled
from transts_jax.cli.output import check_output, print_json, with_flags
from transts_jax.core.problems import quietly
from transts_jax.core.progress import say
from transts_jax.core.runtime import use_persistent_cache
from transts_jax.noise import matrices
from transts_jax.tables.matching import RECORD
from transts_jax.tables.names import listed

_SUSPECTS_SHOWN = 5
_SCORES_WORTH_A_WORD = 1_000_000


def run_fit(arguments: argparse.Namespace) -> None:
    """Fits and saves a calibrator, and says what was found."""
    if arguments.method.startswith("npc"):
        raise ValueError("NPC is fitted on training rows, by the command `transts npc`.")
    METHODS[arguments.method]
    check_output(arguments.out, [arguments.file, arguments.transition, *arguments.label])
    use_persistent_cache()
    table = read_labelled(arguments)
    if table.scores.size >= _SCORES_WORTH_A_WORD:
        say(f"Fitting {arguments.method} on {len(table.scores):,} rows.")
    calibrator = _fit(arguments, table)
    calibrator.diagnostics[RECORD] = table.record
    calibrator.save(arguments.out)

    doubts = [with_flags(doubt) for doubt in calibrator.diagnostics["warnings"]]
    suspects = [
        {**suspect, "row": table.row_names[suspect["row"]]}
        for suspect in calibrator.diagnostics.get("likely_wrong_labels", [])
    ]
    for line in [*table.notes, *(f"warning: {doubt}" for doubt in doubts)]:
        say(line)
    if not arguments.json:
        print("\n".join(_in_words(arguments, calibrator, table, suspects)))
        return
    print_json(
        {
            "out": str(arguments.out),
            "method": calibrator.method,
            "kind": calibrator.kind,
            "num_classes": calibrator.num_classes,
            "class_names": calibrator.class_names,
            "temperature": calibrator.temperature,
            **calibrator.diagnostics,
            "num_unlabelled": table.num_unlabelled,
            "likely_wrong_labels": suspects,
            "warnings": doubts,
            "notes": table.notes,
        }
    )


def _fit(arguments: argparse.Namespace, table: LabelledScores) -> Calibrator:
    if arguments.method != "auto" and (table.labels.ndim > 1 or arguments.verified):
        what = "--verified" if arguments.verified else "several annotators' labels"
        raise ValueError(f"Only --method auto can use {what}.")
    keywords = {
        table.kind: table.scores,
        "labels": table.labels,
        "verified_labels": table.verified_labels,
        "weights": table.weights,
        "class_names": table.class_names,
        "method": arguments.method,
        **_noise_for_method(arguments, table),
    }
    options = {"percentile": arguments.percentile, **dict(arguments.option)}
    arrays = {"logits", "labels", *options_of(fit), *keywords} - {"identity_mix"}
    if reserved := arrays.intersection(options):
        raise ValueError(f"{reserved.pop()} is not for --option. See transts fit --help.")
    try:
        with quietly():
            return fit(**keywords, **options)
    except (TypeError, ValueError) as error:
        raise ValueError(with_flags(str(error))) from error


def _noise_for_method(arguments: argparse.Namespace, table: LabelledScores) -> dict[str, Any]:
    """Only `auto` takes a rate. For the others it means that all wrong labels are as likely."""
    noise = {"noise_rate": 0.0} if arguments.clean_labels else noise_options(arguments, table)
    if arguments.method == "auto" or "noise_rate" not in noise:
        return noise
    rate, count = noise["noise_rate"], table.num_classes
    if rate == 0 and METHODS[arguments.method].default_estimator is None:
        return {}
    if rate >= 1 - 1 / count:
        raise ValueError(f"At --noise-rate {rate:g}, labels of {count} classes are mere chance.")
    return {"transition": matrices.symmetric(count, rate)}


def _in_words(
    arguments: argparse.Namespace,
    calibrator: Calibrator,
    table: LabelledScores,
    suspects: list[dict[str, Any]],
) -> Iterator[str]:
    found, classes = calibrator.diagnostics, f"{table.num_classes:,} classes"
    if table.class_names:
        classes += f" ({listed(table.class_names)})"
    fitted = f"Fitted {calibrator.method} on {found['num_rows']:,} rows of {classes}"
    temperature = calibrator.temperature
    yield fitted + ("." if temperature is None else f": temperature {temperature:.3g}.")
    if "summary" in found:
        yield found["summary"]
    elif calibrator.transition is not None:
        rate = 1 - np.diag(calibrator.transition).mean()
        yield f"By the transition matrix, {rate:.0%} of the average class's labels are wrong."
    elif not arguments.clean_labels and arguments.noise_rate is None:
        yield "The labels were taken as clean. If some are wrong, use --method auto."
    if suspects:
        yield "The labels most likely to be wrong:"
    for suspect in suspects[:_SUSPECTS_SHOWN]:
        chance = "over 99%" if suspect["chance_wrong"] > 0.99 else f"{suspect['chance_wrong']:.0%}"
        yield (
            f"  {suspect['row']}: labelled {suspect['label']}, probably {suspect['likely_class']} "
            f"({chance} likely to be wrong)"
        )
    yield f"Wrote {arguments.out}."
