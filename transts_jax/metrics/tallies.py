"""The sums behind each metric, as functions of the weights."""

import functools

import jax.numpy as jnp
from jaxtyping import Array

from transts_jax.metrics.binned import equal_mass_bins, equal_width_sums, residual_sums
from transts_jax.metrics.classwise import classwise_sums
from transts_jax.metrics.cumulative import cumulative_sums
from transts_jax.metrics.debiased import BinNoise, bin_noise
from transts_jax.metrics.predictions import Predictions, label_targets
from transts_jax.metrics.smooth import grid_sums
from transts_jax.metrics.sums import Rows, Sums, row_sums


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
