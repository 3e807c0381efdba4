"""Temperature scaling fitted on other objectives than the likelihood of the whole label."""

import functools
from typing import Annotated

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from transts_jax.calibrators.method import Fitted, Method
from transts_jax.calibrators.temperature import apply_fitted_temperature, as_fitted
from transts_jax.core.binning import NUM_BINS, bin_sums, bins_between, equal_mass_edges
from transts_jax.core.likelihood import label_rows, logit_gaps, nll_probe, with_chances
from transts_jax.core.rows import blank_rows, row_weights
from transts_jax.core.softmax import top_log_odds
from transts_jax.core.targets import clean_correctness, clean_targets, mean_brier
from transts_jax.core.temperature_search import (
    PAPER_BOUNDS,
    TemperatureFit,
    newton_by_probing,
    newton_search,
    shrinking_search,
)
from transts_jax.options import Bounds, Count, between


@functools.partial(jax.jit, static_argnames="bounds")
def fit_cpcs(
    logits: Array,
    labels: Array,
    transition: Array | None = None,
    *,
    weights: Array | None = None,
    bounds: Bounds = PAPER_BOUNDS,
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
    bounds: Bounds = PAPER_BOUNDS,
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
    bounds: Bounds = PAPER_BOUNDS,
    num_bins: Count = NUM_BINS,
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


_MAX_ROUNDS = 40
_TOLERANCE = 3e-4


def class_weights(losses: Array, present: Array, alpha: float, beta: float) -> Float[Array, " k"]:
    """Weighs each class from `1 - beta / 2` to `1 + beta / 2`, by how high its loss is."""
    spread = jnp.std(losses, where=present, ddof=1)
    scores = jnp.where(spread > 1e-6, (losses - jnp.mean(losses, where=present)) / spread, 0)
    return 1 + beta * (jax.nn.sigmoid(scores / alpha) - 0.5)


@functools.partial(jax.jit, static_argnames="bounds")
def fit_sctl(
    logits: Array,
    labels: Array,
    transition: Array | None = None,
    *,
    weights: Array | None = None,
    bounds: Bounds = PAPER_BOUNDS,
    alpha: Annotated[float, between(1e-3, 1e3)] = 1.0,
    beta: Annotated[float, between(0, 2)] = 1.5,
) -> Fitted:
    """SCTL (Jung et al., 2023): weighs the classes by their losses, solves, and repeats.

    Weights by observed class would bias a fit on noisy labels. So each row counts toward the
    true classes by their posterior, which gives the gradient of the clean loss on average.
    """
    logits, labels = blank_rows(logits, labels, weights)
    matrix = jnp.eye(logits.shape[1]) if transition is None else transition
    rows = label_rows(logits, labels, matrix, weights)
    chances, shares = jnp.asarray(rows.label_chance), row_weights(weights, len(logits))
    labelled = jnp.zeros(logits.shape[1], jnp.float32).at[labels].add(shares) > 0

    def solve(chances: Array, shares: Array) -> TemperatureFit:
        probe = nll_probe(with_chances(rows.gaps, chances, shares))
        return newton_by_probing(probe, bounds, convex=transition is None)

    def next_round(
        carry: tuple[TemperatureFit, Array, Array],
    ) -> tuple[TemperatureFit, Array, Array]:
        last, _, count = carry
        log_probs = jax.nn.log_softmax(rows.gaps / last.temperature)
        members = shares[:, None] * jax.nn.softmax(log_probs + jnp.log(chances))
        sizes = members.sum(axis=0)
        present = labelled & (sizes > 0)
        sizes = jnp.maximum(sizes, shares.min(where=shares > 0, initial=jnp.inf))
        losses = -jnp.sum(members * log_probs, axis=0) / sizes
        per_member = jnp.where(present, class_weights(losses, present, alpha, beta) / sizes, 0)
        per_member /= per_member.max()
        fit = solve(chances * per_member[None], jnp.sum(members * per_member[None], axis=1))
        return fit, jnp.abs(jnp.log(fit.temperature / last.temperature)), count + 1

    fit, move, count = lax.while_loop(
        lambda carry: (carry[1] > _TOLERANCE) & (carry[2] < _MAX_ROUNDS),
        next_round,
        (solve(chances, shares), jnp.float32(jnp.inf), jnp.int32(0)),
    )
    return as_fitted(fit._replace(converged=fit.converged & (move <= _TOLERANCE), num_steps=count))


SCTL = Method(fit_sctl, apply_fitted_temperature, keeps_top_class=True)
