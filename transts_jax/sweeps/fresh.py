"""The compiled sweep of fresh corruption: one model, with its clean labels corrupted anew."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike

from transts_jax.core.names import check_choice
from transts_jax.inputs.checks import check_labels
from transts_jax.noise import NOISE_KINDS, draw_labels, matrices
from transts_jax.sweeps.batching import (
    Plan,
    Rows,
    Runs,
    drawn_rows,
    fit_and_score,
    map_in_chunks,
    pick_run,
)
from transts_jax.transition import ESTIMATORS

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


class NoiseSetting(NamedTuple):
    """One corruption. `kind` is an index from `kind_indices`."""

    kind: Any
    rate: Any
    seed: Any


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


def kind_indices(kinds: Sequence[str], num_classes: int, classes: Classes) -> list[int]:
    """Checks the kinds, and returns them as numbers that can be traced."""
    available = list(_builders(num_classes, classes))
    for kind in kinds:
        check_fresh_kind(kind)
        if kind not in available:
            need = _NEEDS.get(kind, "a matrix, and a registered kind has none")
            raise ValueError(f"Fresh corruption with {kind!r} noise needs {need}.")
    return [available.index(kind) for kind in kinds]


def plant_noise(
    setting: NoiseSetting, labels: Array, num_classes: int, classes: Classes
) -> tuple[Array, Array]:
    """Returns the labels that `noise.corrupt` gives for `jax.random.key(seed)`, and the matrix."""
    builders, key = _builders(num_classes, classes), jax.random.key(setting.seed)
    matrix_key, uneven_draw_key = jax.random.split(key)
    matrix = lax.switch(setting.kind, list(builders.values()), matrix_key, setting.rate)
    draw_key = jnp.where(setting.kind == list(builders).index("uneven"), uneven_draw_key, key)
    return draw_labels(draw_key, labels, matrix), matrix


ORACLE = "oracle"


class FreshSample(NamedTuple):
    """A draw of the validation rows, and Dual-T's percentile. Either may be None."""

    draw: Any
    percentile: Any


@functools.partial(jax.jit, static_argnames=("plan", "estimator"))
def sweep_fresh(
    runs: Runs,
    samples: FreshSample,
    settings: NoiseSetting,
    classes: Classes,
    bootstrap_seed: ArrayLike,
    identity_mix: ArrayLike,
    *,
    plan: Plan,
    estimator: str,
) -> dict[str, Array]:
    """Returns columns of shape (samples, settings), given one run with clean validation labels."""
    run = pick_run(runs, 0)

    def sweep_sample(sample: FreshSample) -> dict[str, Array]:
        rows = drawn_rows(run.val, sample.draw, bootstrap_seed)
        logits, estimator_logits = run.val.logits[rows], run.estimator[rows]
        options = {} if sample.percentile is None else {"percentile": sample.percentile}

        def score(setting: NoiseSetting) -> dict[str, Array]:
            noisy, planted = plant_noise(setting, run.val.labels, logits.shape[1], classes)
            val, matrix = Rows(logits, noisy[rows], None), planted
            if estimator != ORACLE:
                matrix = ESTIMATORS[estimator](estimator_logits, val.labels, **options).transition
            return fit_and_score(val, run.test, matrix, jnp.diag(planted), identity_mix, plan)

        return map_in_chunks(score, settings, plan.settings_at_once)

    if not jax.tree.leaves(samples):
        return sweep_sample(samples)
    return map_in_chunks(sweep_sample, samples, plan.samples_at_once)
