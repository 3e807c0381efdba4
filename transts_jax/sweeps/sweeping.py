"""`sweep`: the checks of its arguments, and the table that it returns."""

import csv
import io
import math
import numbers
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from transts_jax.core.files import PathLike, write_text
from transts_jax.core.names import check_choice
from transts_jax.core.temperature_search import PAPER_BOUNDS
from transts_jax.inputs.text_files import guard_formula
from transts_jax.metrics.table import choose_metrics
from transts_jax.options import check_bounds, check_count, check_percentile, check_seed, check_share
from transts_jax.scores import Scores
from transts_jax.sweeps.batching import NOISE_AXES, STATUS, Axes, SweepOptions
from transts_jax.sweeps.fresh import ORACLE, check_classes, check_fresh_kind, sweep_fresh
from transts_jax.sweeps.published import sweep_published

AXES = (*NOISE_AXES, "bootstrap", "percentile", "num_anchors")
PUBLISHED, FRESH_CORRUPTION = "published", "fresh_corruption"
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


class SweepResult(dict[str, NDArray[Any]]):
    """Columns by name, with a row for each setting. `pandas.DataFrame(result)` takes it as it is.

    The columns are `mode`, `transition`, one for each axis, `temperature`, the solver's status,
    `matrix_error` if a true matrix is known, and the metrics.
    """

    @property
    def mode(self) -> str:
        """Either "published" or "fresh_corruption"."""
        return str(self["mode"][0])

    @property
    def axes(self) -> tuple[str, ...]:
        """The columns that label the settings. The last varies fastest."""
        return tuple(name for name in self if name in AXES)

    def rows(self) -> list[dict[str, Any]]:
        """Returns a dict of plain Python values for each setting."""
        columns = [column.tolist() for column in self.values()]
        return [dict(zip(self, row, strict=True)) for row in zip(*columns, strict=True)]

    def to_csv(self, path: PathLike) -> None:
        """Writes the table atomically, with metrics as fractions. What is unknown is blank."""
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        writer.writerow(self)
        writer.writerows(map(_cell, row.values()) for row in self.rows())
        write_text(path, text.getvalue())


def _cell(value: Any) -> Any:
    if isinstance(value, float):
        return "" if math.isnan(value) else f"{value:.7g}"
    return guard_formula(value) if isinstance(value, str) else value


def sweep(
    scores: Scores | RunsByNoise,
    *,
    percentile: ArrayLike | None = None,
    num_anchors: ArrayLike | None = None,
    noise_kind: str | Sequence[str] | None = None,
    noise_rate: ArrayLike | None = None,
    seed: ArrayLike | None = None,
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
) -> SweepResult:
    """Fits and scores a temperature for every combination of the axes, in one compiled call.

    With anchors this is TransTS as published, and the noise varies by stacking runs. Any other
    `transition` corrupts one model's `val_clean_labels` afresh. Test labels only score the fits:
    a setting chosen by these metrics has been tuned on the test set.

    Args:
        scores: One run, or `{(noise_kind, noise_rate, seed): scores}` for runs that were trained
            under each noise. They may differ in length, and need not fill a grid.
        percentile: Values of the paper's τ. None follows each class's share.
        num_anchors: Numbers of anchors for each class. None is 10.
        noise_kind: Kinds of fresh, class-conditional noise. None is "symmetric".
        noise_rate: Its rates.
        seed: Its seeds. None is 0.
        bootstrap: How many times to draw the validation rows anew, with replacement.
        transition: "anchor"; or, for fresh corruption, "confident_learning", "dual_t", or "oracle"
            for the planted matrix.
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

    Raises:
        ValueError, TypeError: On a bad axis, or one that the mode has no use for.
    """
    given = {"noise_kind": noise_kind, "noise_rate": noise_rate, "seed": seed}
    given |= {"bootstrap": bootstrap, "percentile": percentile, "num_anchors": num_anchors}
    axes = check_axes(given)
    runs, run_labels = _check_runs(scores)
    if run_labels and (transition != "anchor" or axes.keys() & set(NOISE_AXES)):
        raise ValueError(
            "Stacked runs take noise_kind, noise_rate and seed from their keys, and the matrix "
            "from anchors. To corrupt labels afresh, pass one Scores."
        )
    check_estimator(transition, axes)
    num_classes = runs[0].num_classes
    check_choice("solver", solver, ("newton", "grid"))
    options = SweepOptions(
        metrics=check_metrics(metrics, num_classes),
        solver=solver,
        bounds=check_bounds("bounds", bounds),
        memory_budget=check_memory_budget(memory_budget),
        bootstrap_seed=np.int32(check_seed("bootstrap_seed", bootstrap_seed)),
        identity_mix=np.float32(check_share("identity_mix", identity_mix or 0)),
    )

    if transition == "anchor":
        if class_map is not None or superclasses is not None:
            raise TypeError("class_map and superclasses are for fresh corruption only.")
        mode, columns = PUBLISHED, sweep_published(runs, run_labels, axes, options)
    else:
        classes = check_classes(class_map, superclasses, num_classes)
        mode, columns = FRESH_CORRUPTION, sweep_fresh(runs[0], axes, transition, classes, options)

    if np.isnan(columns["matrix_error"]).all():
        del columns["matrix_error"]
    count = len(columns["temperature"])
    order = (*AXES, "temperature", *STATUS, "matrix_error", *options.metrics)
    return SweepResult(
        mode=np.full(count, mode),
        transition=np.full(count, transition),
        **{name: columns[name] for name in order if name in columns},
    )


def _check_value(axis: str, value: Any) -> Any:
    """Returns one value of an axis as a plain number or string."""
    if axis == "noise_kind":
        if not isinstance(value, str):
            raise TypeError(f"noise_kind must hold names, such as 'symmetric', not {value!r}.")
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
    if not values:
        raise ValueError(f"{axis} is empty. Give it values, or leave it out.")
    if len(set(values)) < len(values):
        repeated = next(value for value in values if values.count(value) > 1)
        raise ValueError(f"{axis} has {repeated!r} twice.")
    return values


def check_estimator(transition: str, axes: Axes) -> None:
    """Raises unless the source of the matrix suits the axes."""
    corrupts = any(axis in axes for axis in NOISE_AXES)
    if corrupts and isinstance(transition, str) and transition in ("anchor", "patrini"):
        raise ValueError(
            "Anchors never read labels, so corrupting one model's labels afresh would not change "
            "their matrix. To vary the noise under TransTS, stack runs that were trained under "
            "each noise: {(noise_kind, noise_rate, seed): scores}. To corrupt afresh, set "
            "transition to confident_learning, dual_t or oracle."
        )
    check_choice("transition for a sweep", transition, _ANCHOR_AXES_OF)
    for axis in ("percentile", "num_anchors"):
        if axis in axes and axis not in _ANCHOR_AXES_OF[transition]:
            raise ValueError(f"The transition {transition!r} has no {axis} to sweep.")
    if transition != "anchor" and "noise_rate" not in axes:
        raise ValueError(f"The transition {transition!r} corrupts afresh, so it needs noise_rate.")
    for kind in axes.get("noise_kind", ()):
        check_fresh_kind(kind)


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
