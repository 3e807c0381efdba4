"""Fresh corruption: new noise on one model's clean validation labels.

A built-in kind, its rate and its seed are all traced, so one program serves them all. A registered
kind may be any Python, so its labels are drawn beforehand, and the program looks them up.
"""

import itertools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array
from scipy.special import softmax

from transts_jax.core.names import IF_YOUR_OWN, check_choice
from transts_jax.inputs.checks import check_labels
from transts_jax.noise import NOISE_KINDS, corrupt, draw_labels, matrices
from transts_jax.noise.generators import options_of_kind
from transts_jax.scores import Scores
from transts_jax.sweeps.batching import NOISE_AXES, Axes, Columns
from transts_jax.sweeps.variants import Options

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
    """Raises unless the kind can corrupt labels without the inputs."""
    if kind in _INSTANCE_DEPENDENT:
        raise ValueError(
            f"Fresh corruption cannot make {kind!r} noise: it depends on each input, so it has no "
            "matrix to plant, and scores hold no inputs. Train under it and stack the runs."
        )
    choices = [name for name in NOISE_KINDS if name not in (*_INSTANCE_DEPENDENT, "matrix")]
    check_choice("noise_kind for fresh corruption", kind, choices, IF_YOUR_OWN)


class Noise(NamedTuple):
    """What a program needs to plant noise. The last two have an entry for each registered draw."""

    classes: Classes
    labels: Any = None
    matrices: Any = None


def noise_settings(
    scores: Scores, axes: Axes, options: Options, classes: Classes
) -> tuple[Noise, list[tuple[Columns, Columns]]]:
    """Returns the noise, and each of its settings: as the table shows it, and as it is traced."""
    built_in, settings, drawn = list(_builders(scores.num_classes, classes)), [], list[Any]()
    filled: Axes = {"noise_kind": ["symmetric"], "seed": [0], **axes}
    for kind, rate, seed in itertools.product(*(filled[axis] for axis in NOISE_AXES)):
        if NOISE_KINDS.is_built_in(kind) and kind not in built_in:
            raise ValueError(f"Fresh corruption with {kind!r} noise needs {_NEEDS[kind]}.")
        shown = {"noise_kind": kind, "noise_rate": rate, "seed": seed}
        for own in options.combinations(options_of_kind(kind)):
            traced = shown | {"noise_kind": 0, "draw": len(drawn)}
            if kind in built_in:
                traced |= {"noise_kind": built_in.index(kind), "draw": -1}
            else:
                drawn.append(_drawn_on_host(scores, shown, own, classes))
            settings.append((shown | {x: own[x] for x in own if x in options.axes}, traced))
    return Noise(classes, *map(np.array, zip(*drawn, strict=True))), settings


def _drawn_on_host(scores: Scores, setting: Columns, own: Columns, classes: Classes) -> Any:
    targets = [] if classes.targets is None else classes.targets.tolist()
    assert scores.val_clean_labels is not None
    noisy = corrupt(
        jax.random.key(setting["seed"]),
        scores.val_clean_labels,
        num_classes=scores.num_classes,
        kind=setting["noise_kind"],
        rate=setting["noise_rate"],
        class_map={i: j for i, j in enumerate(targets) if i != j} or None,
        superclasses=classes.superclasses,
        inputs=scores.val_embeddings,
        classifier_probs=softmax(scores.val_logits, axis=1),
        **own,
    )
    return np.asarray(noisy.labels, np.int32), np.asarray(noisy.transition, np.float32)


def plant_noise(
    noise: Noise, setting: Columns, labels: Array, num_classes: int
) -> tuple[Array, Array]:
    """Returns the labels that `noise.corrupt` gives for `jax.random.key(seed)`, and the matrix."""
    kind, rate, seed = (setting[axis] for axis in NOISE_AXES)
    builders, key = _builders(num_classes, noise.classes), jax.random.key(seed)
    matrix_key, uneven_draw_key = jax.random.split(key)
    matrix = lax.switch(kind, list(builders.values()), matrix_key, rate)
    draw_key = jnp.where(kind == list(builders).index("uneven"), uneven_draw_key, key)
    planted = draw_labels(draw_key, labels, matrix).astype(jnp.int32), matrix
    if noise.labels is None:
        return planted
    given = noise.labels[setting["draw"]], noise.matrices[setting["draw"]]
    return jax.tree.map(lambda x, y: jnp.where(setting["draw"] < 0, x, y), planted, given)
