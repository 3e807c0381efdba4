"""The metrics by name: the sums behind each, and which of them a caller can ask for."""

import functools
import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array

from transts_jax.core.names import NameTable
from transts_jax.metrics.binned import (
    BinNoise,
    bin_noise,
    debiased_mean_gap,
    debiased_rms_gap,
    equal_mass_bins,
    equal_width_sums,
    residual_sums,
)
from transts_jax.metrics.classwise import classwise_sums
from transts_jax.metrics.sums import (
    Predictions,
    Rows,
    Sums,
    label_targets,
    largest_gap,
    mean,
    mean_gap,
    rms_gap,
    row_sums,
)
from transts_jax.metrics.unbinned import cumulative_sums, grid_sums, smoothed_gap


class Tallies:
    """Sums one set of predictions under any weights, for the length of one trace.

    The order of the rows and the equal-mass bins come from the weights given here. They are
    found on first use and kept, so that metrics and resamples share one sort.
    """

    def __init__(self, predictions: Predictions, weights: Rows, num_bins: int) -> None:
        self._predictions = predictions
        self._top = predictions.confidence, predictions.correct
        self._unmixing = predictions.unmixing
        self._weights = weights
        self._num_bins = num_bins

    @functools.cached_property
    def _order(self) -> Array:
        return jnp.argsort(self._predictions.confidence)

    @functools.cached_property
    def _equal_mass_bins(self) -> Array:
        confidence = self._predictions.confidence
        return equal_mass_bins(confidence, self._weights, self._num_bins, self._order)

    @functools.cached_property
    def equal_mass_noise(self) -> BinNoise:
        """The sampling noise in the equal-mass bins."""
        correct = self._predictions.correct
        return bin_noise(self._equal_mass_bins, correct, self._weights, self._num_bins)

    def _probs_and_labels(self) -> tuple[Array, Array]:
        probs, labels = self._predictions.probs, self._predictions.labels
        if probs is None or labels is None:
            raise ValueError("This metric needs the probability of every class.")
        return probs, labels

    def _probs_and_targets(self) -> tuple[Array, Array]:
        probs, labels = self._probs_and_labels()
        return probs, label_targets(labels, probs.shape[1], self._unmixing)

    def correct(self, weights: Rows) -> Sums:
        """Sums correctness."""
        return row_sums(self._predictions.correct, weights)

    def equal_width(self, weights: Rows) -> Sums:
        """Sums top-label residuals in equal-width bins."""
        return equal_width_sums(*self._top, weights, self._num_bins)

    def equal_mass(self, weights: Rows) -> Sums:
        """Sums top-label residuals in equal-mass bins."""
        return residual_sums(self._equal_mass_bins, *self._top, weights, self._num_bins)

    def cumulative(self, weights: Rows) -> Sums:
        """Sums top-label residuals up to each confidence."""
        return cumulative_sums(self._order, *self._top, weights)

    def grid(self, weights: Rows) -> Sums:
        """Sums top-label residuals on a fine grid."""
        return grid_sums(*self._top, weights)

    def classwise(self, weights: Rows) -> Sums:
        """Sums each class's residuals in equal-width bins."""
        return classwise_sums(*self._probs_and_labels(), weights, self._num_bins, self._unmixing)

    def positive_class(self, weights: Rows) -> Sums:
        """Sums the residuals of class 1 in equal-width bins."""
        probs, targets = self._probs_and_targets()
        return equal_width_sums(probs[:, 1], targets[:, 1], weights, self._num_bins)

    def log_loss(self, weights: Rows) -> Sums:
        """Sums −log P(label), with 0 raised to the smallest normal float32."""
        probs, labels = self._probs_and_labels()
        tiny = jnp.finfo("float32").tiny
        if self._unmixing is None:
            label_probs = jnp.take_along_axis(probs, labels[:, None], axis=1)[:, 0]
            return row_sums(-jnp.log(jnp.maximum(label_probs, tiny)), weights)
        _, targets = self._probs_and_targets()
        return row_sums(-jnp.sum(targets * jnp.log(jnp.maximum(probs, tiny)), axis=1), weights)

    def squared_error(self, weights: Rows) -> Sums:
        """Sums the squared distance from the one-hot label."""
        probs, targets = self._probs_and_targets()
        # The second term is 0 for a one-hot target, and makes the sum linear in an estimated one.
        errors = jnp.square(probs - targets) + targets * (1 - targets)
        return row_sums(errors.sum(axis=1), weights)


class Metric(NamedTuple):
    """How a metric is computed, and what it needs.

    Attributes:
        tally: Sums the rows under the given weights.
        finish: Turns the sums into a number.
        debias: Replaces `finish` for the reported value. Intervals still use `finish`, since
            both estimate the same quantity.
        needs_probs: Whether it reads more than the top label.
        needs_order: Whether it sorts the rows, so that the sums of batches do not add.
        binary: Whether it is defined for two classes only.
        largest: The most that it can be. An estimate from noisy labels is kept from 0 to this.
    """

    tally: Callable[[Tallies, Rows], Sums]
    finish: Callable[[Sums], Array]
    debias: Callable[[Sums, BinNoise], Array] | None = None
    needs_probs: bool = False
    needs_order: bool = False
    binary: bool = False
    largest: float = 1.0


METRICS = NameTable(
    "metric",
    {
        "accuracy": Metric(Tallies.correct, mean),
        "ece": Metric(Tallies.equal_width, mean_gap),
        "adaptive_ece": Metric(Tallies.equal_mass, mean_gap, needs_order=True),
        "classwise_ece": Metric(Tallies.classwise, mean_gap, needs_probs=True),
        "nll": Metric(Tallies.log_loss, mean, needs_probs=True, largest=math.inf),
        "brier": Metric(Tallies.squared_error, mean, needs_probs=True, largest=2.0),
        "mce": Metric(Tallies.equal_width, largest_gap),
        "ks": Metric(Tallies.cumulative, largest_gap, needs_order=True),
        "smooth_ece": Metric(Tallies.grid, smoothed_gap),
        "debiased_ece": Metric(Tallies.equal_mass, mean_gap, debiased_mean_gap, needs_order=True),
        "debiased_rms_error": Metric(
            Tallies.equal_mass, rms_gap, debiased_rms_gap, needs_order=True
        ),
        "positive_class_ece": Metric(
            Tallies.positive_class, mean_gap, needs_probs=True, binary=True
        ),
    },
)


def _obstacle(metric: Metric, num_classes: int | None, batched: bool) -> str | None:
    if metric.needs_probs and num_classes is None:
        return "needs the probability of every class"
    if metric.binary and num_classes != 2:
        return f"needs two classes, not {num_classes}"
    if metric.needs_order and batched:
        return "sorts all the rows, so it cannot be summed batch by batch"
    return None


def choose_metrics(
    metrics: Iterable[str] | None, num_classes: int | None, *, batched: bool = False
) -> tuple[str, ...]:
    """Checks the names asked for, or returns all that are defined.

    Args:
        metrics: Names, or None for all.
        num_classes: None if only the top label is known.
        batched: Whether the sums must add over batches.
    """
    if metrics is None:
        return tuple(name for name in METRICS if not _obstacle(METRICS[name], num_classes, batched))
    if isinstance(metrics, str) or not isinstance(metrics, Iterable):
        raise TypeError(f"metrics must be a list of names, such as ['ece'], not {metrics!r}.")
    names = tuple(metrics)
    if not names:
        raise ValueError("metrics is empty. Leave it out to get every metric.")
    for name in names:
        if obstacle := _obstacle(METRICS[name], num_classes, batched):
            raise ValueError(f"metrics has {name!r}, which {obstacle}.")
    return tuple(dict.fromkeys(names))


def tally(tallies: Tallies, weights: Rows, names: Iterable[str]) -> dict[str, Sums]:
    """Returns the sums of each metric. Metrics that read the same sums share them."""
    wanted = {name: METRICS[name].tally for name in names}
    sums = {function: function(tallies, weights) for function in dict.fromkeys(wanted.values())}
    return {name: sums[function] for name, function in wanted.items()}
