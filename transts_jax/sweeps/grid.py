"""The settings of a sweep of methods, and the table that their outputs fill."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from transts_jax.scores import Scores
from transts_jax.sweeps.batching import Axes, Columns, SweepOptions, stack_runs
from transts_jax.sweeps.methods import sweep_variant
from transts_jax.sweeps.planting import Classes, noise_settings
from transts_jax.sweeps.variants import ANCHORS, CLEAN_LABELS, ORACLE, Options, Variant


def sweep_methods(
    variants: Sequence[Variant],
    scores: Sequence[Scores],
    run_labels: Axes,
    axes: Axes,
    given: Options,
    classes: Classes,
    options: SweepOptions,
) -> Columns:
    """Returns the table's columns. `run_labels` has each run's noise, if runs are stacked."""
    is_fresh = "noise_rate" in axes
    _check_scores(variants, scores, axes)
    noise = None
    if is_fresh:
        noise, outer = noise_settings(scores[0], axes, given, classes)
    elif run_labels:
        keys = [{axis: x[run] for axis, x in run_labels.items()} for run in range(len(scores))]
        outer = [(key, {"run": run, "seed": key["seed"]}) for run, key in enumerate(keys)]
    else:
        outer = [({"seed": x}, {"seed": x}) for x in axes.get("seed", ())] or [({}, {"seed": 0})]
    names = [axis for axis in ("val_size", "bootstrap") if axis in axes]
    values = itertools.product(*(axes[name] for name in names))
    inner = [dict(zip(names, each, strict=True)) for each in values]
    labels = [label | rows for label, _ in outer for rows in inner]
    samples = _columns([{"run": 0} | sample | rows for _, sample in outer for rows in inner])

    runs, table = stack_runs(scores), []
    for variant in variants:
        combinations = given.combinations(variant.options)
        outputs = sweep_variant(variant, combinations, runs, noise, samples, options)
        for (i, label), (j, own) in itertools.product(enumerate(labels), enumerate(combinations)):
            row = {"transition": variant.source or "", "method": variant.name, **label}
            row |= {name: x for name, x in own.items() if name in given.axes}
            table.append(row | {name: x[i, j] for name, x in outputs.items()})
    return _columns(table)


def _columns(rows: Sequence[Mapping[str, Any]]) -> Columns:
    """A row has None for an option that is not its own."""
    columns = {}
    for name in dict.fromkeys(name for row in rows for name in row):
        values = [row.get(name) for row in rows]
        kinds = {type(x) if isinstance(x, str | bool) else np.isscalar(x) for x in values}
        is_plain = len(kinds) == 1 and False not in kinds
        columns[name] = np.array(values) if is_plain else np.fromiter(values, object)
    return columns


def _check_scores(variants: Sequence[Variant], scores: Sequence[Scores], axes: Axes) -> None:
    is_fresh = "noise_rate" in axes
    needs = {"Fresh corruption": "val_clean_labels"} if is_fresh else {}
    for variant in variants:
        if variant.name == CLEAN_LABELS:
            needs[variant.name] = "val_clean_labels"
        elif variant.source == ORACLE and not is_fresh:
            needs[variant.name] = "true_transition"
    for what, array in needs.items():
        if any(getattr(run, array) is None for run in scores):
            raise ValueError(f"{what} needs {array}, and the scores have none.")
    fewest = min(len(run.val_labels) for run in scores)
    if (size := max(axes.get("val_size", [0]))) > fewest:
        raise ValueError(f"val_size has {size:,}, but there are only {fewest:,} validation rows.")


def unfair_settings(variants: Sequence[Variant], scores: Sequence[Scores], axes: Axes) -> list[str]:
    """Some settings favour one method by their design."""
    found = []
    if "noise_rate" in axes and (names := [x.name for x in variants if x.source in ANCHORS]):
        found.append(
            f"Anchors never read labels, so the matrix of {' and '.join(names)} stays that of the "
            "noise that the network was trained under, whatever noise_rate is. That is not the "
            "published method. For a fair test, stack runs that were trained under each noise."
        )
    reads_auto = any("auto" in (x.method, x.source) for x in variants)
    if reads_auto and any(run.test_labels_noisy for run in scores):
        found.append(
            "The test labels are noisy, and the metrics are corrected by the noise that auto finds "
            "in them. That favours auto over the other methods."
        )
    return found
