"""Temperature scaling fitted on other objectives than the likelihood of the whole label."""

import functools

import jax
import jax.numpy as jnp
from jaxtyping import Array

from transts_jax.calibrators.method import Fitted, Method
from transts_jax.calibrators.temperature import apply_fitted_temperature, as_fitted
from transts_jax.core.binning import NUM_BINS, bin_sums, bins_between, equal_mass_edges
from transts_jax.core.likelihood import logit_gaps, with_chances
from transts_jax.core.likelihood_probe import nll_probe
from transts_jax.core.rows import blank_rows, row_weights
from transts_jax.core.softmax import top_log_odds
from transts_jax.core.targets import clean_correctness, clean_targets, mean_brier
from transts_jax.core.temperature_search import (
    PAPER_BOUNDS,
    newton_by_probing,
    newton_search,
    shrinking_search,
)


@functools.partial(jax.jit, static_argnames="bounds")
def fit_cpcs(
    logits: Array,
    labels: Array,
    transition: Array | None = None,
    *,
    weights: Array | None = None,
    bounds: tuple[float, float] = PAPER_BOUNDS,
) -> Fitted:
    """CPCS (Park et al., 2020): the Brier score, with `weights` as the importance weights."""
    logits, labels = blank_rows(logits, labels, weights)
    gaps, targets = logit_gaps(logits), clean_targets(labels, transition, logits.shape[1])

    def loss(inverse_temperature: Array) -> Array:
        terms = jnp.exp(inverse_temperature * gaps)
        return mean_brier(terms / terms.sum(axis=1, keepdims=True), targets, weights)

    return as_fitted(newton_search(loss, bounds, convex=False))


@functools.partial(jax.jit, static_argnames="bounds")
def fit_tva(
    logits: Array,
    labels: Array,
    transition: Array | None = None,
    *,
    weights: Array | None = None,
    bounds: tuple[float, float] = PAPER_BOUNDS,
) -> Fitted:
    """Top-versus-all (Le Coz et al., 2024): the likelihood that the label is the top class."""
    logits, labels = blank_rows(logits, labels, weights)
    top = logits.argmax(axis=1)
    matrix = jnp.eye(logits.shape[1]) if transition is None else transition
    agreement = jnp.asarray(matrix, jnp.float32).T[top]
    chances = jnp.where((labels == top)[:, None], agreement, 1 - agreement)
    probe = nll_probe(with_chances(logit_gaps(logits), chances, weights))
    return as_fitted(newton_by_probing(probe, bounds, convex=False))


@functools.partial(jax.jit, static_argnames=("bounds", "num_bins"))
def fit_nts(
    logits: Array,
    labels: Array,
    transition: Array | None = None,
    *,
    weights: Array | None = None,
    bounds: tuple[float, float] = PAPER_BOUNDS,
    num_bins: int = NUM_BINS,
) -> Fitted:
    """Noisy temperature scaling (Penso, Frenkel and Goldberger, 2024): the adaptive ECE.

    The bins are fixed at temperature 1, and the accuracy of each is corrected for the noise.
    """
    logits, labels = blank_rows(logits, labels, weights)
    shares = row_weights(weights, len(logits))
    gaps, log_odds = logit_gaps(logits), top_log_odds(logits)
    bins = bins_between(log_odds, equal_mass_edges(log_odds, shares, num_bins))
    shares /= shares.sum()
    correct = bin_sums(bins, shares * clean_correctness(logits, labels, transition), num_bins)
    correct = jnp.clip(correct, 0, bin_sums(bins, shares, num_bins))

    def loss(inverse_temperature: Array) -> Array:
        confidence = 1 / jnp.exp(inverse_temperature * gaps).sum(axis=1)
        return jnp.abs(correct - bin_sums(bins, shares * confidence, num_bins)).sum()

    return as_fitted(shrinking_search(loss, bounds))


CPCS = Method(fit_cpcs, apply_fitted_temperature, keeps_top_class=True)
TVA = Method(fit_tva, apply_fitted_temperature, keeps_top_class=True)
NTS = Method(fit_nts, apply_fitted_temperature, default_estimator="anchor", keeps_top_class=True)
