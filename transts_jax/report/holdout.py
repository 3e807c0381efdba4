"""Comparing methods on one table, by holding some of its rows out."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from transts_jax import api
from transts_jax.api.options import check_option
from transts_jax.calibrators import METHODS
from transts_jax.core.names import NameTable
from transts_jax.inputs.conversion import pick_kind
from transts_jax.report.comparison import Comparison, Result
from transts_jax.report.judge import Entry
from transts_jax.report.labels import Labelled, check_labelled

_SUFFIX = "+noise"
_FOR_NOISY_LABELS = ("auto", "transts", "temperature", "temperature+noise", "vector+noise")
_FOR_CLEAN_LABELS = ("auto", "temperature", "vector", "isotonic")
_RANKINGS = NameTable("rank_by", dict.fromkeys(("ece", "adaptive_ece", "brier", "nll")))
_LEAST_ROWS = 10


def compare(
    logits: ArrayLike | None = None,
    labels: ArrayLike | None = None,
    *,
    probs: ArrayLike | None = None,
    methods: Sequence[str] | str | None = None,
    clean_labels: bool = False,
    noise_rate: float | None = None,
    transition: ArrayLike | str | None = None,
    verified_labels: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    class_names: Sequence[str] | None = None,
    holdout: float = 0.5,
    seed: int = 0,
    rank_by: str = "ece",
    sensitivity: bool = False,
    title: str = "",
    row_names: Any = None,
) -> Comparison:
    """Fits methods on some of the rows, and ranks them on the rest.

    Noisy labels reward under-confidence. So unless `clean_labels` is set, every method's metrics
    are corrected by one matrix, which `auto` finds on all the rows.

    Args:
        logits, labels, probs, noise_rate, transition, verified_labels, weights, class_names:
            As for `fit`.
        methods: Names from `methods()`, or "all". `NAME+noise` fits the method through the noise
            that `auto` finds or is given. None is a short list.
        clean_labels: Whether the labels are known to be right.
        holdout: The share of the rows to score on.
        seed: For the split.
        rank_by: "ece", "adaptive_ece", "brier" or "nll".
        sensitivity: Whether to score TransTS across its percentile too, for the report.
        title: For the report.
        row_names: What the report calls each row. By default, its index.
    """
    if clean_labels and (noise_rate is not None or transition is not None):
        raise TypeError("clean_labels leaves no noise for noise_rate or transition to describe.")
    _RANKINGS[rank_by]
    names = _check_methods(methods, clean_labels)
    kind, scores = pick_kind(logits, probs)
    table = check_labelled(kind, scores, labels, verified_labels, weights, class_names)
    fit_rows, test_rows = _split(table, holdout, check_option("seed", seed, 0))
    known = {"noise_rate": 0 if clean_labels else noise_rate, "transition": transition}

    findings = None if clean_labels else table.fit("auto", **known)
    judge = test_rows.judge(table.noise_of_labels(findings) if findings else None)
    auto = functools.cache(lambda: fit_rows.fit("auto", **known))

    def fit(name: str) -> api.Calibrator:
        if name.endswith(_SUFFIX):
            matrix = fit_rows.noise_of_labels(auto()).transition
            return fit_rows.fit(name.removesuffix(_SUFFIX), transition=matrix)
        return auto() if name == "auto" else fit_rows.fit(name)

    def rank(result: Result) -> float:
        return result.metrics.get(rank_by, math.inf)

    results = judge.results({name: Entry(functools.partial(fit, name)) for name in names})
    errors = {}
    if sensitivity and any(x.method == "transts" and x.metrics for x in results):
        errors = judge.sensitivity(lambda value: fit_rows.fit("transts", percentile=value))
    return Comparison(
        title=title,
        results=sorted(results, key=rank),
        num_fit_rows=len(fit_rows.labels),
        num_test_rows=len(judge.labels),
        num_classes=judge.uncalibrated.shape[1],
        class_names=table.class_names,
        correction=judge.noise,
        findings=findings,
        clean_labels=clean_labels,
        sensitivity=errors,
        row_names=table.places if row_names is None else _Renumbered(row_names, table.places),
    )


class _Renumbered:
    """Looks names up only on demand, since a large table's may be costly to make."""

    def __init__(self, names: Any, places: Any) -> None:
        self._names, self._places = getattr(names, "iloc", names), places

    def __getitem__(self, row: int) -> Any:
        return self._names[int(self._places[row])]


def _check_methods(methods: Sequence[str] | str | None, clean_labels: bool) -> list[str]:
    if methods is None:
        return list(_FOR_CLEAN_LABELS if clean_labels else _FOR_NOISY_LABELS)
    names = [methods] if isinstance(methods, str) else list(methods)
    if names == ["all"]:
        trusting = [
            name for name in METHODS if name != "auto" and not METHODS[name].default_estimator
        ]
        return [*METHODS, *(name + _SUFFIX for name in trusting if not clean_labels)]
    for name in names:
        METHODS[name.removesuffix(_SUFFIX)]
    return names


def _split(table: Labelled, holdout: float, seed: int) -> tuple[Labelled, Labelled]:
    if not 0 < holdout < 1:
        raise ValueError(f"holdout must be a share between 0 and 1, such as 0.5, not {holdout}.")
    voted = np.flatnonzero(table.labels >= 0)
    num_held = round(holdout * len(voted))
    if min(num_held, len(voted) - num_held) < _LEAST_ROWS:
        raise ValueError(
            f"A comparison needs at least {_LEAST_ROWS} labelled rows to fit on and as many to "
            f"score on, but a holdout of {holdout:g} splits them {len(voted) - num_held} to "
            f"{num_held}."
        )
    is_held = np.zeros(len(table.labels), bool)
    is_held[np.random.default_rng(seed).permutation(voted)[:num_held]] = True
    return table.take(~is_held), table.take(is_held)
