"""`sweep`, and the checks of its arguments."""

import math
import numbers
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from transts_jax.api import doubts
from transts_jax.core.names import check_choice
from transts_jax.core.temperature_search import PAPER_BOUNDS
from transts_jax.metrics.table import METRICS, choose_metrics
from transts_jax.noise.generators import options_of_kind
from transts_jax.options import check_bounds, check_count, check_percentile, check_seed, check_share
from transts_jax.scores import Scores
from transts_jax.sweeps.batching import (
    FRESH_CORRUPTION,
    NOISE_AXES,
    NOISY_TEST,
    PUBLISHED,
    Axes,
    Columns,
    SweepOptions,
)
from transts_jax.sweeps.grid import sweep_methods, unfair_settings
from transts_jax.sweeps.methods import OUTPUTS
from transts_jax.sweeps.planting import check_classes, check_fresh_kind
from transts_jax.sweeps.published import sweep_published
from transts_jax.sweeps.result import SweepResult
from transts_jax.sweeps.variants import ANCHORS, ORACLE, Options, Variant, check_distinct

AXES = ("method", *NOISE_AXES, "val_size", "bootstrap", "percentile", "num_anchors")
DEFAULT_METRICS = ("accuracy", "ece", "adaptive_ece", "classwise_ece", "nll", "brier")
MEMORY_BUDGET = 2**28
_ANCHOR_AXES_OF = {
    "anchor": ("percentile", "num_anchors"),
    "confident_learning": (),
    "dual_t": ("percentile",),
    ORACLE: (),
}

RunsByNoise = Mapping[tuple[str, float, int], Scores]


def default_percentiles(num_classes: int) -> list[float]:
    """Returns 11 percentiles, from the edge of a balanced class up to 100.

    Example:
        >>> default_percentiles(100)[:3]
        [99.0, 99.1, 99.2]
    """
    return [round(100 - 10 * step / num_classes, 5) for step in range(10, -1, -1)]


def sweep(
    scores: Scores | RunsByNoise,
    *,
    method: str | Sequence[str] | None = None,
    percentile: ArrayLike | None = None,
    num_anchors: ArrayLike | None = None,
    noise_kind: str | Sequence[str] | None = None,
    noise_rate: ArrayLike | None = None,
    seed: ArrayLike | None = None,
    val_size: ArrayLike | None = None,
    bootstrap: int | None = None,
    transition: str = "anchor",
    solver: str = "newton",
    metrics: Sequence[str] | None = None,
    memory_budget: int | None = None,
    bootstrap_seed: int = 0,
    bounds: tuple[float, float] = PAPER_BOUNDS,
    identity_mix: float | None = None,
    class_map: Mapping[int, int] | None = None,
    superclasses: ArrayLike | None = None,
    **options: Any,
) -> SweepResult:
    """Fits and scores every combination of the axes, with one compiled program for each method.

    `noise_rate` corrupts one model's `val_clean_labels` afresh. Without it, the methods are fitted
    on the given labels, and the noise varies by stacking runs. Test labels only score the fits: a
    setting chosen by these metrics has been tuned on the test set.

    Args:
        scores: One run, or `{(noise_kind, noise_rate, seed): scores}` for runs that were trained
            under each noise. They may differ in length, and need not fill a grid.
        method: Built-in or registered names, such as "auto", "vector+confident_learning",
            "vector+oracle", "uncalibrated" or "oracle_clean_labels". None sweeps TransTS alone.
        percentile: Values of the paper's τ. None follows each class's share.
        num_anchors: Numbers of anchors for each class. None is 10.
        noise_kind: Kinds of fresh noise, built-in or registered. None is "symmetric".
        noise_rate: Its rates.
        seed: The seeds of that noise, and of the rows that `val_size` keeps. None is 0.
        val_size: How many validation rows to fit on. None is all.
        bootstrap: How many times to draw the validation rows anew, with replacement.
        transition: The source of the matrix for each method that names none: an estimator, or
            "oracle" for the true one. The default leaves it to the method, as `fit` does.
        solver: "newton", or "grid" for the paper's search.
        metrics: Names from `evaluate`, or an empty list to fit only. None is accuracy, ece,
            adaptive_ece, classwise_ece, nll and brier.
        memory_budget: Bytes of working memory, beyond the scores. None is 256 MiB. One setting
            runs at a time however small it is.
        bootstrap_seed: For the draws.
        bounds: The lowest and highest temperature.
        identity_mix: A share of the identity to mix into every matrix.
        class_map: Which class is mistaken for which, for fresh "asymmetric" noise.
        superclasses: The superclass of each class, for fresh noise within superclasses.
        **options: Those of the methods, their estimators and the kinds of noise. Each goes to the
            ones that declare it, and a list is an axis, as in `penalty=[0.01, 0.1]`.

    Raises:
        ValueError, TypeError: On a bad axis, or one that nothing in the sweep has a use for.

    Warns:
        CalibrationWarning: If the design of the sweep is unfair to a method.
    """
    given = {"method": method, "noise_kind": noise_kind, "noise_rate": noise_rate, "seed": seed}
    given |= {"val_size": val_size, "bootstrap": bootstrap}
    axes = check_axes(given | {"percentile": percentile, "num_anchors": num_anchors})
    runs, run_labels = _check_runs(scores)
    is_fresh, num_classes = "noise_rate" in axes, runs[0].num_classes
    if run_labels and (axes.keys() & NOISE_AXES or not (method or transition == "anchor")):
        raise ValueError(
            "Stacked runs take noise_kind, noise_rate and seed from their keys, and TransTS takes "
            "the matrix from anchors. To corrupt labels afresh, pass one Scores."
        )
    for name, value in {"solver": solver, "bounds": bounds}.items():
        is_default = isinstance(value, str | tuple) and value in ("newton", PAPER_BOUNDS)
        options[name] = None if is_default else value
    variants, own = check_methods(transition, axes, options)
    if not is_fresh and (class_map is not None or superclasses is not None):
        raise TypeError("class_map and superclasses are for fresh corruption only.")
    classes = check_classes(class_map, superclasses, num_classes)
    is_published = not (method or is_fresh or "val_size" in axes or own.axes_beyond(AXES))
    shared = SweepOptions(
        metrics=check_metrics(metrics, num_classes),
        solver=solver if is_published else "newton",
        bounds=check_bounds("bounds", bounds) if is_published else PAPER_BOUNDS,
        memory_budget=check_memory_budget(memory_budget),
        bootstrap_seed=np.int32(check_seed("bootstrap_seed", bootstrap_seed)),
        identity_mix=np.float32(check_share("identity_mix", identity_mix or 0)),
    )
    if is_published:
        columns = sweep_published(runs, run_labels, axes, shared)
        columns["transition"] = np.full(len(columns["temperature"]), "anchor")
    else:
        columns = sweep_methods(variants, runs, run_labels, axes, own, classes, shared)
        doubts.warn(unfair_settings(variants, runs, axes))
    if any(run.test_labels_noisy for run in runs):
        columns[NOISY_TEST] = np.full(len(columns["temperature"]), True)
    shown = [*AXES[not method :], *own.axes_beyond(AXES)]
    return _result(columns, FRESH_CORRUPTION if is_fresh else PUBLISHED, shown, shared.metrics)


def _result(
    columns: Columns, mode: str, axes: Sequence[str], metrics: Sequence[str]
) -> SweepResult:
    for name in ("estimated_noise_rate", "matrix_error"):
        if name in columns and np.isnan(columns[name]).all():
            del columns[name]
    order = ("transition", *axes, *OUTPUTS, *metrics, NOISY_TEST)
    return SweepResult(
        mode=np.full(len(columns["temperature"]), mode),
        **{name: columns[name] for name in order if name in columns},
    )


def check_methods(
    transition: str, axes: Axes, options: Mapping[str, Any]
) -> tuple[list[Variant], Options]:
    """Returns the methods and their options. It raises unless they suit the axes."""
    if not isinstance(transition, str):
        raise TypeError(
            "transition must name an estimator, or be 'oracle'. To fit through a matrix of your "
            "own, make it the scores' true_transition, and choose 'oracle'."
        )
    if "method" not in axes:
        _check_estimator(transition, axes)
    if "noise_rate" not in axes and "noise_kind" in axes:
        raise ValueError("noise_kind corrupts the labels afresh, so it needs noise_rate.")
    if "seed" in axes and not axes.keys() & {"noise_rate", "val_size"}:
        raise ValueError(
            "Without noise_rate or val_size, seed would change nothing. To repeat the fits on "
            "other draws of the rows, use bootstrap."
        )
    kinds = axes.get("noise_kind", ())
    for kind in kinds:
        check_fresh_kind(kind)
    source = None if transition == "anchor" else transition
    variants = [Variant.of(name, source) for name in axes.get("method", ["transts"])]
    parts = [*(x.options for x in variants), *map(options_of_kind, kinds)]
    of_anchors = {axis: axes[axis] for axis in ("percentile", "num_anchors") if axis in axes}
    own = Options.of(of_anchors | dict(options), parts)
    if taken := [x for x in own.axes if x in ("mode", NOISY_TEST, *OUTPUTS) or x in METRICS]:
        raise ValueError(
            f"The option {taken[0]!r} cannot be an axis, since a sweep has a column of that name. "
            "Rename the option."
        )
    return variants, own


def _check_value(axis: str, value: Any) -> Any:
    """Returns one value of an axis as a plain number or string."""
    if example := {"method": "auto", "noise_kind": "symmetric"}.get(axis):
        if not isinstance(value, str):
            raise TypeError(f"{axis} must hold names, such as {example!r}, not {value!r}.")
        return str(value)
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{axis} must hold single numbers, not {value!r}.")
    if axis == "noise_rate":
        if not 0 <= float(value) <= 1:
            raise ValueError(f"noise_rate must be a fraction from 0 to 1, not {value}.")
        return float(str(value) if isinstance(value, np.floating) else value)
    if axis == "percentile":
        # By way of text, so that a float32 99.6 is labelled 99.6.
        return float(str(check_percentile(axis, value)))
    return check_seed(axis, value) if axis == "seed" else check_count(axis, value)


def check_axes(given: Mapping[str, Any]) -> Axes:
    """Returns the values of each axis that is not None, in the order of `AXES`."""
    return {axis: _values(axis, given[axis]) for axis in AXES if given.get(axis) is not None}


def _values(axis: str, given: Any) -> list[Any]:
    if axis == "bootstrap":
        if isinstance(given, bool) or not isinstance(given, numbers.Integral) or int(given) < 1:
            raise ValueError(f"bootstrap must be the number of draws, from 1 up, not {given!r}.")
        return list(range(int(given)))
    if hasattr(given, "__array__"):
        given = np.atleast_1d(np.asarray(given))
    many = isinstance(given, Iterable) and not isinstance(given, str)
    values = [_check_value(axis, value) for value in (given if many else [given])]
    check_distinct(axis, values)
    return values


def _check_estimator(transition: str, axes: Axes) -> None:
    """Raises unless the source of TransTS's matrix suits the axes."""
    corrupts = axes.keys() & {"noise_kind", "noise_rate"}
    if corrupts and isinstance(transition, str) and transition in ANCHORS:
        raise ValueError(
            "Anchors never read labels, so corrupting one model's labels afresh would not change "
            "their matrix. To vary the noise under TransTS, stack runs that were trained under "
            "each noise: {(noise_kind, noise_rate, seed): scores}. To corrupt afresh, set "
            "transition to confident_learning, dual_t or oracle, or choose a method such as auto."
        )
    check_choice("transition for a sweep", transition, _ANCHOR_AXES_OF)
    for axis in ("percentile", "num_anchors"):
        if axis in axes and axis not in _ANCHOR_AXES_OF[transition]:
            raise ValueError(f"The transition {transition!r} has no {axis} to sweep.")
    if transition != "anchor" and "noise_rate" not in axes:
        raise ValueError(f"The transition {transition!r} corrupts afresh, so it needs noise_rate.")


def check_metrics(metrics: Sequence[str] | None, num_classes: int) -> tuple[str, ...]:
    """Returns the names of the metrics that a sweep computes."""
    if metrics is None:
        return DEFAULT_METRICS
    fit_only = isinstance(metrics, list | tuple) and not metrics
    return () if fit_only else choose_metrics(metrics, num_classes)


def check_memory_budget(budget: Any) -> int:
    """Returns the budget in bytes."""
    if budget is None:
        return MEMORY_BUDGET
    if not isinstance(budget, numbers.Real) or not 1 <= float(budget) < math.inf:
        raise ValueError(f"memory_budget must be a number of bytes, from 1 up, not {budget!r}.")
    return int(float(budget))


def _check_runs(scores: Any) -> tuple[list[Scores], Axes]:
    """Returns the runs, and each one's value on the noise axes if they are stacked."""
    if isinstance(scores, Scores):
        return [scores], {}
    form = "{(noise_kind, noise_rate, seed): Scores}"
    if not isinstance(scores, Mapping):
        raise TypeError(f"scores must be a Scores, or {form}, not {type(scores).__name__}.")
    if not scores:
        raise ValueError("scores holds no runs.")
    for key, run in scores.items():
        if not (isinstance(key, tuple) and len(key) == 3 and isinstance(run, Scores)):
            raise TypeError(f"Runs must be given as {form}, not {key!r}: {type(run).__name__}.")
    if len(counts := {run.num_classes for run in scores.values()}) > 1:
        raise ValueError(f"The runs must have one number of classes, not {sorted(counts)}.")
    return list(scores.values()), {
        axis: [_check_value(axis, key[i]) for key in scores] for i, axis in enumerate(NOISE_AXES)
    }
