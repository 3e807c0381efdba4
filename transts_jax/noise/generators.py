"""The kinds of noise by name."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from numpy.typing import ArrayLike, NDArray

from transts_jax.core.names import NameTable
from transts_jax.noise import instance, matrices
from transts_jax.noise.sampling import NoisyLabels, draw_labels, realised_transition


@dataclasses.dataclass(frozen=True)
class LabelledData:
    """What a kind of noise may read.

    Attributes:
        labels: The true classes.
        num_classes: How many classes there are.
        inputs: The examples, for instance-dependent noise.
        class_map: Which class is mistaken for which, for asymmetric noise.
    """

    labels: NDArray[np.integer]
    num_classes: int
    inputs: NDArray[Any] | None = None
    class_map: Mapping[int, int] | None = None


Generator = Callable[[Array, LabelledData, float], Array]


def _by_matrix(build: Callable[[int, float], Array]) -> Generator:
    return lambda key, data, rate: draw_labels(key, data.labels, build(data.num_classes, rate))


def _asymmetric(key: Array, data: LabelledData, rate: float) -> Array:
    if not data.class_map:
        raise ValueError("Asymmetric noise needs a class_map. Use pair_flip where there is none.")
    if not {*data.class_map, *data.class_map.values()} <= set(range(data.num_classes)):
        raise ValueError(f"class_map must name classes from 0 to {data.num_classes - 1}.")
    targets = [data.class_map.get(source, source) for source in range(data.num_classes)]
    return draw_labels(key, data.labels, matrices.class_map(np.array(targets), rate))


def _instance_dependent(key: Array, data: LabelledData, rate: float) -> Array:
    if data.inputs is None or len(data.inputs) != len(data.labels):
        raise ValueError("Instance-dependent noise needs inputs, with a row for each label.")
    return instance.instance_dependent(key, data.labels, data.inputs, data.num_classes, rate)


NOISE_KINDS: NameTable[Generator] = NameTable(
    "kind of noise",
    {
        "none": lambda key, data, rate: jnp.asarray(data.labels),
        "symmetric": _by_matrix(matrices.symmetric),
        "asymmetric": _asymmetric,
        "pair_flip": _by_matrix(matrices.pair_flip),
        "instance_dependent": _instance_dependent,
    },
)


def corrupt(
    key: Array, labels: ArrayLike, *, num_classes: int, kind: str, rate: float, **known: Any
) -> NoisyLabels:
    """Corrupts labels. The same key gives the same result.

    Args:
        key: A JAX random key.
        labels: True classes, shape (N,).
        num_classes: How many classes there are.
        kind: One of `NOISE_KINDS`.
        rate: The probability of a wrong label. Asymmetric noise applies it to mapped classes only.
        **known: The fields of `LabelledData` that the kind needs.
    """
    generate = NOISE_KINDS[kind]
    labels = np.asarray(labels)
    if not 0 <= rate <= 1:
        raise ValueError(f"The noise rate must be a fraction from 0 to 1, not {rate}.")
    if labels.ndim != 1 or labels.dtype.kind not in "iu" or not labels.size:
        raise ValueError("labels must be a vector of class indices, and not empty.")
    if (outside := np.flatnonzero((labels < 0) | (labels >= num_classes))).size:
        raise ValueError(
            f"labels must lie between 0 and {num_classes - 1}, but row {outside[0]} is "
            f"{labels[outside[0]]}."
        )
    labels = labels.astype(np.int32)
    noisy = generate(key, LabelledData(labels, num_classes, **known), rate)
    transition = realised_transition(labels, noisy, num_classes)
    return NoisyLabels(noisy, transition, jnp.mean(noisy != labels))
