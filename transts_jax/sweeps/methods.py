"""The sweep of any methods: each is one compiled program over all the settings, if it can be."""

import functools
import numbers
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from transts_jax import api, functional
from transts_jax.calibrators import Fitted
from transts_jax.core.problems import quietly
from transts_jax.core.softmax import apply_temperature
from transts_jax.options import options_of
from transts_jax.sweeps.batching import (
    STATUS,
    Columns,
    Rows,
    Runs,
    SweepOptions,
    chosen_rows,
    chunk_size,
    in_32_bits,
    map_in_chunks,
    pick_run,
    score,
    setting_bytes,
)
from transts_jax.sweeps.planting import Noise, plant_noise
from transts_jax.sweeps.variants import CLEAN_LABELS, ORACLE, Variant

# What a fit reports besides its metrics, in the order of the table.
OUTPUTS = ("temperature", *STATUS, "estimated_noise_rate", "matrix_error")
_IF_UNREPORTED = {"converged": True, "at_bound": False, "num_steps": 0}


class _Plan(NamedTuple):
    """What a compiled program depends on.

    Attributes:
        fixed: The (name, value) of each option that is not traced.
        most_rows: The largest `val_size`, or None without that axis.
        exact_rows: How many rows every setting has, if the method must see no padding.
    """

    variant: Variant
    fixed: tuple[tuple[str, Any], ...]
    most_rows: int | None
    exact_rows: int | None


class _Validation(NamedTuple):
    """One setting's rows to fit on, and the true matrix of their labels."""

    rows: Rows
    estimator_logits: Array
    true_transition: Array


def sweep_variant(
    variant: Variant,
    combinations: Sequence[Mapping[str, Any]],
    runs: Runs,
    noise: Noise | None,
    samples: Columns,
    options: SweepOptions,
) -> Columns:
    """Returns each output, with a row for each sample and a column for each of the combinations."""
    samples, lengths = in_32_bits(samples), runs.val.weights
    if variant.is_built_in or (lengths is None and "val_size" not in samples):
        return _sweep_samples(variant, combinations, runs, noise, samples, options, None)
    # A user's method may ignore its weights, so it gets a program for each size, and no padding.
    sizes = samples["val_size"] if "val_size" in samples else (lengths > 0).sum(1)[samples["run"]]
    parts = [
        _sweep_samples(variant, combinations, runs, noise, _where(samples, sizes == x), options, x)
        for x in np.unique(sizes).tolist()
    ]
    places = np.argsort(np.argsort(sizes, kind="stable"))
    return {name: np.concatenate([part[name] for part in parts])[places] for name in parts[0]}


def _where(columns: Columns, is_kept: Any) -> Columns:
    return {name: column[is_kept] for name, column in columns.items()}


def _sweep_samples(
    variant: Variant,
    combinations: Sequence[Mapping[str, Any]],
    runs: Runs,
    noise: Noise | None,
    samples: Columns,
    options: SweepOptions,
    exact_rows: int | None,
) -> Columns:
    count = len(samples["run"])
    most_rows = int(samples["val_size"].max()) if "val_size" in samples else None
    floats = [name for name in combinations[0] if _is_float(variant, name, combinations)]

    def attempt(traced: Sequence[str], program: Any) -> list[Columns]:
        groups: dict[tuple[tuple[str, Any], ...], list[int]] = {}
        for index, values in enumerate(combinations):
            fixed = tuple(item for item in values.items() if item[0] not in traced)
            groups.setdefault(fixed, []).append(index)
        found: dict[int, Columns] = {}
        for fixed, members in groups.items():
            values = {x: np.array([combinations[i][x] for i in members], "f4") for x in traced}
            settings = (
                {name: np.tile(x, len(members)) for name, x in samples.items()},
                {name: np.repeat(x, count) for name, x in values.items()},
            )
            plan = _Plan(variant, fixed, most_rows, exact_rows)
            outputs = jax.device_get(program(plan, runs, noise, settings, options))
            for place, index in enumerate(members):
                found[index] = {x: y.reshape(-1, count)[place] for x, y in outputs.items()}
        return [found[index] for index in range(len(combinations))]

    def stacked(parts: list[Columns]) -> Columns:
        return {name: np.stack([part[name] for part in parts], axis=1) for name in parts[0]}

    is_traceable = variant.entry is None or variant.entry.traceable
    if is_traceable and variant.is_built_in:
        return stacked(attempt(floats, _compiled))
    if is_traceable:
        # A user's method may need the value of an option, or of its rows. Only a trace can tell.
        for traced in dict.fromkeys([tuple(floats), ()]):
            try:
                return stacked(attempt(traced, _compiled))
            except (TypeError, ValueError, IndexError):
                continue
    return stacked(attempt((), _on_host))


def _is_float(variant: Variant, name: str, combinations: Sequence[Mapping[str, Any]]) -> bool:
    values = [each[name] for each in combinations]
    if not all(isinstance(x, numbers.Real) and not isinstance(x, bool) for x in values):
        return False
    checked = [variant.options[name].checked(name, x) for x in values]
    kinds = [np.asarray(x).dtype.kind for x in (*checked, variant.options[name].default)]
    return "f" in kinds


def _validation(
    plan: _Plan, run: Runs, noise: Noise | None, sample: Columns, options: SweepOptions
) -> _Validation:
    labels, matrix = run.val.labels, run.true_transition
    if noise is not None:
        labels, matrix = plant_noise(noise, sample, run.clean_labels, len(matrix))
    if plan.variant.name == CLEAN_LABELS:
        labels = run.clean_labels
    rows, weights = chosen_rows(run.val, sample, options.bootstrap_seed, plan.most_rows)
    if plan.exact_rows is not None:
        rows, weights = jnp.arange(len(labels))[rows][: plan.exact_rows], None
    return _Validation(
        Rows(run.val.logits[rows], labels[rows], weights), run.estimator[rows], matrix
    )


def _fit(variant: Variant, val: _Validation, given: Columns, options: SweepOptions) -> Fitted:
    (logits, labels, weights, _), matrix = val.rows, None
    if variant.method is None or variant.entry is None:
        return Fitted({}, {})
    if variant.source == ORACLE:
        matrix = val.true_transition
    elif variant.estimator:
        own = {x: given[x] for x in options_of(variant.estimator) if x in given}
        matrix = variant.estimator(val.estimator_logits, labels, weights=weights, **own).transition
    own = {x: given[x] for x in variant.entry.options if x in given}
    matrix = None if matrix is None else options.mixed(matrix)
    return functional.fit_method(variant.method, logits, labels, matrix, weights=weights, **own)


def _row(
    fit: Fitted, true_transition: Any, probs: Array, test: Rows, options: SweepOptions
) -> Columns:
    """A map that is not finite has no metrics, and counts as not converged."""
    params, found = fit
    is_finite = jnp.isfinite(probs).all() if options.metrics else True
    status = {name: found.get(name, default) for name, default in _IF_UNREPORTED.items()}
    metrics = score(probs, test, options.metrics)
    return {
        "temperature": params.get("temperature", np.nan),
        **status | {"converged": jnp.logical_and(status["converged"], is_finite)},
        "estimated_noise_rate": found.get("noise_rate", np.nan),
        "matrix_error": jnp.diag(params.get("transition", np.nan) - true_transition).mean(),
        **{name: jnp.where(is_finite, x, jnp.nan) for name, x in metrics.items()},
    }


@functools.partial(jax.jit, static_argnums=0)
def _compiled(
    plan: _Plan, runs: Runs, noise: Noise | None, settings: Any, options: SweepOptions
) -> Columns:
    variant = plan.variant

    def fit_and_score(setting: tuple[Columns, Columns]) -> Columns:
        sample, traced = setting
        run = pick_run(runs, sample["run"])
        val = _validation(plan, run, noise, sample, options)
        fit = _fit(variant, val, dict(plan.fixed) | traced, options)
        probs = apply_temperature(run.test.logits, 1.0)
        if variant.method:
            probs = functional.apply_method(variant.method, fit, run.test.logits)
        return _row(fit, val.true_transition, probs, run.test, options)

    _, val_rows, num_classes = runs.val.logits.shape
    test_rows = runs.test.logits.shape[1] if options.metrics else 0
    each = setting_bytes(plan.most_rows or val_rows, test_rows, num_classes, 0, "grid")
    at_once = chunk_size(len(settings[0]["run"]), each, options.memory_budget)
    # In a batch, every solver runs as long as the slowest, and a CPU gains nothing in return.
    return map_in_chunks(fit_and_score, settings, 1 if jax.default_backend() == "cpu" else at_once)


def _on_host(
    plan: _Plan, runs: Runs, noise: Noise | None, settings: Any, options: SweepOptions
) -> Columns:
    """A loop of `fit`, for a method that cannot be traced."""
    variant, found = plan.variant, []
    assert variant.method is not None
    assert variant.entry is not None
    for index in range(len(settings[0]["run"])):
        sample = {name: column[index] for name, column in settings[0].items()}
        run = pick_run(runs, sample["run"])
        val = jax.device_get(_jitted_validation(plan, run, noise, sample, options))
        given = dict(plan.fixed) | {"weights": val.rows.weights}
        if variant.source:
            given["transition"] = (
                val.true_transition if variant.source == ORACLE else variant.source
            )
            given["estimator_logits"] = val.estimator_logits if variant.estimator else None
            given["identity_mix"] = float(options.identity_mix) or None  # type: ignore[arg-type]
        with quietly():
            calibrator = api.fit(val.rows.logits, val.rows.labels, method=variant.method, **given)
        fit = Fitted(calibrator.params, calibrator.diagnostics)
        scores = run.test.logits
        scores = apply_temperature(scores, 1.0) if variant.entry.reads_probs else scores
        probs = variant.entry.apply(fit.params, np.asarray(scores))  # type: ignore[arg-type]
        found.append(_row(fit, val.true_transition, probs, run.test, options))
    return {name: np.array([row[name] for row in found]) for name in found[0]}


_jitted_validation = jax.jit(_validation, static_argnums=0)
