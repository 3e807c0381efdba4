"""What every metric is made of: predictions, sums over their rows, and a finishing step."""

from collections import OrderedDict
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int

from transts_jax.core.rows import blank_masked

Rows = Float[Array, " n"]


class Sums(NamedTuple):
    """A weighted sum over rows, and the weight that went into it.

    Both fields are linear in the weights, so the sums of batches or devices add, and a metric
    depends only on their ratio.

    Attributes:
        total: One number, or one for each bin, class or grid point.
        mass: One number, or one for each entry of `total`.
    """

    total: Array
    mass: Array

    def __add__(self, other: "Sums") -> "Sums":  # type: ignore[override]
        return Sums(self.total + other.total, self.mass + other.mass)


class MetricSums(OrderedDict[str, Sums]):
    """The sums of each metric, by name. It is a pytree, and `+` and `sum` add two or more."""

    def __add__(self, other: Any) -> "MetricSums":
        if isinstance(other, int) and other == 0:
            return self
        if not isinstance(other, Mapping):
            return NotImplemented
        ours, theirs = ({name: x.total.shape for name, x in s.items()} for s in (self, other))
        if ours != theirs:
            raise ValueError(
                f"Sums need the same metrics, bins and classes to add, not {ours} and {theirs}."
            )
        return MetricSums((name, sums + other[name]) for name, sums in self.items())

    __radd__ = __add__


def _flatten(sums: MetricSums) -> tuple[Any, Any]:
    return [(jax.tree_util.DictKey(name), x) for name, x in sums.items()], tuple(sums)


jax.tree_util.register_pytree_with_keys(
    MetricSums, _flatten, lambda names, values: MetricSums(zip(names, values, strict=True))
)


def relative(weights: Rows) -> Rows:
    """Scales the largest weight to 1, so that neither sums nor squares leave float32's range."""
    weights = jnp.asarray(weights, jnp.float32)
    return weights / weights.max()


def weighted_residuals(confidence: Rows, correct: Rows, weights: Rows) -> Rows:
    """Returns each row's weighted excess of confidence over correctness."""
    return weights * blank_masked(confidence - correct, weights)


def row_sums(values: Rows, weights: Rows) -> Sums:
    """Returns the sums behind a weighted mean."""
    return Sums((weights * values).sum(), weights.sum())


def mean(sums: Sums) -> Array:
    """Returns the weighted mean."""
    return sums.total / sums.mass


def mean_gap(sums: Sums) -> Array:
    """Returns the absolute mean residual of each bin, averaged by the bins' weights."""
    return jnp.abs(sums.total).sum() / sums.mass.sum()


def per_mass(values: Array, mass: Array) -> Array:
    """Divides each bin's value by its weight. An empty bin gives 0."""
    return values / jnp.where(mass > 0, mass, 1)


def largest_gap(sums: Sums) -> Array:
    """Returns the largest absolute mean residual."""
    return per_mass(jnp.abs(sums.total), sums.mass).max()


def rms_gap(sums: Sums) -> Array:
    """Returns the root of the squared mean residuals, averaged by the bins' weights."""
    return jnp.sqrt((sums.total * per_mass(sums.total, sums.mass)).sum() / sums.mass.sum())


class Predictions(NamedTuple):
    """Finite values for each row. Top-label metrics need only the first two.

    If the labels are noisy, row j of `unmixing` stands for the one-hot class of a row labelled j.
    """

    confidence: Rows
    correct: Rows
    probs: Float[Array, "n k"] | None = None
    labels: Int[Array, " n"] | None = None
    unmixing: Float[Array, "k k"] | None = None


def label_targets(labels: Int[Array, " n"], num_classes: int, unmixing: Array | None) -> Array:
    """Returns each row's one-hot class, or its estimate if the labels are noisy."""
    if unmixing is None:
        return (labels[:, None] == jnp.arange(num_classes)[None]).astype(jnp.float32)
    return jnp.asarray(unmixing)[labels]


def top_label(probs: Float[Array, "n k"], labels: Int[Array, " n"]) -> tuple[Array, Array]:
    """Returns each row's confidence, and 1 or 0 for whether its top class is the label."""
    return probs.max(axis=1), (probs.argmax(axis=1) == labels).astype(jnp.float32)


def predictions_of(
    probs: ArrayLike, labels: ArrayLike, weights: ArrayLike | None, unmixing: Array | None = None
) -> Predictions:
    """Returns float32 predictions in which the rows of weight 0 are blank."""
    probs = blank_masked(jnp.asarray(probs, jnp.float32), weights)
    labels = blank_masked(labels, weights)
    if probs.ndim != 2 or labels.shape != probs.shape[:1]:
        raise ValueError(
            f"probs and labels must have shapes (N, K) and (N,), not {probs.shape} and "
            f"{labels.shape}."
        )
    confidence, correct = top_label(probs, labels)
    if unmixing is not None:
        correct = unmixing[labels, probs.argmax(axis=1)]
    return Predictions(confidence, correct, probs, labels, unmixing)
