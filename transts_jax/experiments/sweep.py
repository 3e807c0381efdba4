"""From `config.sweep` to a call of `sweep`, and to the runs that it stacks."""

import copy
import itertools
from typing import Any

from ml_collections import ConfigDict

from transts_jax.experiments.config_files import own_options, set_field
from transts_jax.noise import NOISE_KINDS
from transts_jax.scores import Scores
from transts_jax.sweeps import SweepResult, default_percentiles, sweep
from transts_jax.sweeps.batching import NOISE_AXES, Axes
from transts_jax.sweeps.sweeping import (
    AXES,
    RunsByNoise,
    check_axes,
    check_memory_budget,
    check_methods,
    check_metrics,
)
from transts_jax.sweeps.variants import Variant
from transts_jax.transition.anchors import NUM_ANCHORS


def _axes(config: ConfigDict) -> Axes:
    return check_axes({axis: config.sweep[axis] or None for axis in AXES})


def _without_noise(axes: Axes) -> Axes:
    return {axis: values for axis, values in axes.items() if axis not in NOISE_AXES}


def wants_sweep(config: ConfigDict) -> bool:
    """Whether the config asks for a sweep."""
    return (
        config.sweep.default_percentiles
        or config.sweep.transition != "anchor"
        or bool(_axes(config))
    )


def configs_to_stack(config: ConfigDict) -> dict[tuple[str, float, int], ConfigDict]:
    """Returns the config of a run for each noise that published TransTS is to be swept over."""
    axes = _axes(config)
    is_fresh = config.sweep.transition != "anchor" or config.sweep.corrupt_afresh
    if is_fresh or axes == _without_noise(axes):
        return {}
    own = {"noise_kind": [config.noise.kind], "noise_rate": [config.noise.rate]}
    values = own | {"seed": [config.seed]} | axes
    configs = {}
    for kind, rate, seed in itertools.product(*(values[axis] for axis in NOISE_AXES)):
        NOISE_KINDS.check(kind)
        derived = copy.deepcopy(config)
        derived.noise.kind, derived.seed = kind, seed
        derived.noise.rate = 0.0 if kind == "none" else rate
        if kind != "matrix":
            derived.noise.matrix = None
        if kind != config.noise.kind:
            for field in own_options(config, "noise"):
                set_field(derived, field, None)
        configs[kind, derived.noise.rate, seed] = derived
    return configs


def _variants(config: ConfigDict) -> list[Variant]:
    axes = _without_noise(_axes(config)) if configs_to_stack(config) else _axes(config)
    return check_methods(config.sweep.transition, axes, {})[0]


def check_sweep(config: ConfigDict) -> None:
    """Raises on a mistake in `config.sweep` that shows without the scores."""
    if not wants_sweep(config):
        return
    _variants(config)
    check_metrics(config.sweep.metrics, num_classes=2)
    check_memory_budget(config.sweep.memory_budget)
    if config.sweep.transition == "anchor" and config.calibrate.anchor_split != "val":
        raise ValueError(
            "A sweep ranks the validation rows, so calibrate.anchor_split must be val."
        )


def run_sweep(scores: Scores, config: ConfigDict, stacked: RunsByNoise | None) -> SweepResult:
    """Sweeps the stacked runs if there are any, or else the scores."""
    check_sweep(config)
    if configs_to_stack(config) and not stacked:
        raise ValueError(
            "Anchors never read labels, so a sweep of TransTS over noise has to train under each "
            "noise, and given scores cannot serve. Use a config that trains, or corrupt afresh: "
            "set sweep.transition to confident_learning, dual_t or oracle, or set sweep.method and "
            "sweep.corrupt_afresh."
        )
    options, axes = config.calibrate, _axes(config)
    given: dict[str, Any] = _without_noise(axes) if stacked else dict(axes)
    given["bootstrap"] = config.sweep.bootstrap or None
    variants = _variants(config)
    declared = {name for variant in variants for name in variant.options}
    if any(variant.source == "anchor" for variant in variants):
        if config.sweep.default_percentiles:
            given.setdefault("percentile", default_percentiles(scores.num_classes))
        given.setdefault("percentile", options.percentile)
        if options.num_anchors != NUM_ANCHORS:
            given.setdefault("num_anchors", options.num_anchors)
    return sweep(
        stacked or scores,
        transition=config.sweep.transition,
        solver=options.solver if "solver" in declared else "newton",
        identity_mix=options.identity_mix,
        metrics=config.sweep.metrics or None,
        memory_budget=config.sweep.memory_budget,
        bootstrap_seed=config.sweep.bootstrap_seed,
        **given,
    )
