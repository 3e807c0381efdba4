"""The sweep of fresh corruption: one model, with its clean validation labels corrupted anew.

The kind of noise, its rate and its seed are all traced, so one program serves them all.
"""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array

from transts_jax.core.names import check_choice
from transts_jax.inputs.checks import check_labels
from transts_jax.noise import NOISE_KINDS, draw_labels, matrices
from transts_jax.scores import Scores
from transts_jax.sweeps.batching import (
    NOISE_AXES,
    Axes,
    Columns,
    Rows,
    Runs,
    SweepOptions,
    chunk_sizes,
    combinations,
    drawn_rows,
    fit_and_score,
    in_32_bits,
    labelled,
    map_in_chunks,
    pick_run,
    stack_runs,
)
from transts_jax.transition import ESTIMATORS

ORACLE = "oracle"
_INSTANCE_DEPENDENT = ("instance_dependent", "sridn")
_NEEDS = {
    "asymmetric": "class_map= or superclasses=; without them, use pair_flip or uneven",
    "superclass_cycle": "superclasses=",
    "superclass_uniform": "superclasses=",
    "block_cycle": "a multiple of 5 classes",
}


class Classes(NamedTuple):
    """What each class is mistaken for, and its superclass. Either may be None."""

    targets: Any
    superclasses: Any


def check_classes(
    class_map: Mapping[int, int] | None, superclasses: Any, num_classes: int
) -> Classes:
    """Checks what some kinds of noise must know of the classes."""
    targets = None
    if class_map is not None and not isinstance(class_map, Mapping):
        raise TypeError("class_map must be a dict from a class to the one it is mistaken for.")
    if class_map:
        if not {*class_map, *class_map.values()} <= set(range(num_classes)):
            raise ValueError(f"class_map must name classes from 0 to {num_classes - 1}.")
        targets = np.array([class_map.get(i, i) for i in range(num_classes)], np.int32)
    if superclasses is not None:
        superclasses = check_labels(
            superclasses, num_classes, num_classes, name="superclasses", scores_name="the matrix"
        )
    return Classes(targets, superclasses)


def _builders(num_classes: int, classes: Classes) -> dict[str, Callable[[Array, Array], Array]]:
    """Returns a function from a key and a rate to the matrix, for each kind that can be built."""
    targets, groups = classes
    builders = {
        "none": lambda key, rate: jnp.eye(num_classes, dtype=jnp.float32),
        "symmetric": lambda key, rate: matrices.symmetric(num_classes, rate),
        "symmetric_inclusive": lambda key, rate: matrices.symmetric_inclusive(num_classes, rate),
        "uneven": lambda key, rate: matrices.uneven(key, num_classes, rate),
        "pair_flip": lambda key, rate: matrices.pair_flip(num_classes, rate),
    }
    if num_classes % 5 == 0:
        builders["block_cycle"] = lambda key, rate: matrices.block_cycle(num_classes, rate)
    if groups is not None:
        builders["superclass_cycle"] = lambda key, rate: matrices.superclass_cycle(groups, rate)
        builders["superclass_uniform"] = lambda key, rate: matrices.superclass_uniform(groups, rate)
        builders["asymmetric"] = builders["superclass_cycle"]
    if targets is not None:
        builders["asymmetric"] = lambda key, rate: matrices.class_map(targets, rate)
    return builders


def check_fresh_kind(kind: str) -> None:
    """Raises unless the kind has a matrix that follows from a rate."""
    if kind in _INSTANCE_DEPENDENT:
        raise ValueError(
            f"Fresh corruption cannot make {kind!r} noise: it depends on each input, so it has no "
            "matrix to plant, and scores hold no inputs. Train under it and stack the runs."
        )
    choices = [name for name in NOISE_KINDS if name not in (*_INSTANCE_DEPENDENT, "matrix")]
    check_choice("noise_kind for fresh corruption", kind, choices)


def _kind_indices(kinds: Sequence[str], num_classes: int, classes: Classes) -> list[int]:
    """Returns the kinds as numbers that can be traced, if what each one needs is known."""
    available = list(_builders(num_classes, classes))
    for kind in kinds:
        if kind not in available:
            need = _NEEDS.get(kind, "a matrix, and a registered kind has none")
            raise ValueError(f"Fresh corruption with {kind!r} noise needs {need}.")
    return [available.index(kind) for kind in kinds]


def _plant_noise(
    setting: Columns, labels: Array, num_classes: int, classes: Classes
) -> tuple[Array, Array]:
    """Returns the labels that `noise.corrupt` gives for `jax.random.key(seed)`, and the matrix."""
    kind, rate, seed = (setting[axis] for axis in NOISE_AXES)
    builders, key = _builders(num_classes, classes), jax.random.key(seed)
    matrix_key, uneven_draw_key = jax.random.split(key)
    matrix = lax.switch(kind, list(builders.values()), matrix_key, rate)
    draw_key = jnp.where(kind == list(builders).index("uneven"), uneven_draw_key, key)
    return draw_labels(draw_key, labels, matrix), matrix


def sweep_fresh(
    scores: Scores, axes: Axes, estimator: str, classes: Classes, options: SweepOptions
) -> Columns:
    """Returns the table's columns, with the matrix from `estimator` or else the planted one."""
    if scores.val_clean_labels is None:
        raise ValueError("Fresh corruption needs val_clean_labels, and the scores have none.")
    runs = stack_runs([scores], clean_labels=True)
    filled: Axes = {"noise_kind": ["symmetric"], "seed": [0], **axes}
    samples = combinations(filled, ("bootstrap", "percentile"))
    settings = combinations(filled, NOISE_AXES)
    kinds = _kind_indices(settings["noise_kind"].tolist(), scores.num_classes, classes)
    traced = in_32_bits(settings | {"noise_kind": np.array(kinds)})
    outputs = _sweep(runs, in_32_bits(samples), traced, classes, options, estimator)
    # The noise varies slowest, as it does with stacked runs.
    return {name: x.T.flatten() for name, x in labelled(samples, settings, outputs).items()}


@functools.partial(jax.jit, static_argnames="estimator")
def _sweep(
    runs: Runs,
    samples: Columns,
    settings: Columns,
    classes: Classes,
    options: SweepOptions,
    estimator: str,
) -> Columns:
    run = pick_run(runs, 0)
    samples_at_once, settings_at_once = chunk_sizes(runs, samples, settings, options)
    if estimator == "dual_t":
        # Its anchors branch on their depth, and a batch of samples would take every branch.
        samples_at_once = 1

    def sweep_sample(sample: Columns) -> Columns:
        rows = drawn_rows(run.val, sample.get("bootstrap"), options.bootstrap_seed)
        logits, estimator_logits = run.val.logits[rows], run.estimator[rows]
        percentile = {"percentile": sample["percentile"]} if "percentile" in sample else {}

        def score(setting: Columns) -> Columns:
            noisy, planted = _plant_noise(setting, run.val.labels, logits.shape[1], classes)
            val, matrix = Rows(logits, noisy[rows], None), planted
            if estimator != ORACLE:
                estimate = ESTIMATORS[estimator]
                matrix = estimate(estimator_logits, val.labels, **percentile).transition
            return fit_and_score(val, run.test, matrix, jnp.diag(planted), options)

        return map_in_chunks(score, settings, settings_at_once)

    return map_in_chunks(sweep_sample, samples, samples_at_once) if samples else sweep_sample({})
