"""Ensemble temperature scaling: ETS (Zhang, Kailkhura and Han, 2020)."""

import functools

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from transts_jax.calibrators.method import Fitted, Method, Params
from transts_jax.calibrators.objectives import fit_cpcs
from transts_jax.core.likelihood import logit_gaps
from transts_jax.core.rows import blank_rows, weighted_mean
from transts_jax.core.softmax import keep_top_class
from transts_jax.core.targets import clean_targets, mean_brier
from transts_jax.core.temperature_search import PAPER_BOUNDS
from transts_jax.options import Bounds


def _members(logits: Array, temperature: Array) -> list[Array]:
    gaps = logit_gaps(logits)
    return [
        jax.nn.softmax(gaps / temperature),
        jax.nn.softmax(gaps),
        jnp.float32(1 / gaps.shape[1]),
    ]


def _best_shares(gram: Float[Array, "2 2"], pull: Float[Array, " 2"]) -> Float[Array, " 2"]:
    """Minimises `x @ gram @ x - 2 * pull @ x` where x >= 0 and sum(x) <= 1.

    The minimum lies inside the triangle or on one of its three edges.
    """

    def form(left: Array, right: Array) -> Array:
        return jnp.sum(left[:, None] * gram * right[None])

    def along(start: Array, end: Array) -> Array:
        edge = end - start
        distance = (jnp.sum(pull * edge) - form(start, edge)) / jnp.maximum(form(edge, edge), 1e-20)
        return start + jnp.clip(distance, 0, 1) * edge

    corners = jnp.array([[0, 0], [1, 0], [0, 1]], jnp.float32)
    inside = jnp.linalg.solve(gram, pull)
    inside = jnp.where((inside >= 0).all() & (inside.sum() <= 1), inside, 0)
    candidates = jnp.vstack([jax.vmap(along)(corners, jnp.roll(corners, 1, axis=0)), inside])
    values = jax.vmap(lambda x: form(x, x) - 2 * jnp.sum(pull * x))(candidates)
    return candidates[jnp.argmin(values)]


@functools.partial(jax.jit, static_argnames="bounds")
def fit_ets(
    logits: Array,
    labels: Array,
    transition: Array | None = None,
    *,
    weights: Array | None = None,
    bounds: Bounds = PAPER_BOUNDS,
) -> Fitted:
    """Fits the temperature on the Brier score, then the exact best mixture on the same score."""
    first, status = fit_cpcs(logits, labels, transition, weights=weights, bounds=bounds)
    logits, labels = blank_rows(logits, labels, weights)
    targets = clean_targets(labels, transition, logits.shape[1])
    tempered, *others = _members(logits, first["temperature"])
    moves = [other - tempered for other in others]

    def overlaps(change: Array) -> Array:
        return jnp.stack([weighted_mean(jnp.sum(change * move, axis=1), weights) for move in moves])

    shares = _best_shares(
        jnp.stack([overlaps(move) for move in moves]), overlaps(targets - tempered)
    )
    params = {**first, "mixture": jnp.hstack([jnp.maximum(1 - shares.sum(), 0), shares])}
    loss = mean_brier(apply_ets(params, logits), targets, weights)
    return Fitted(params, {**status, "loss": loss})


@jax.jit
def apply_ets(params: Params, logits: Array) -> Array:
    """Mixes the tempered, the untouched and the uniform distribution."""
    members = zip(params["mixture"], _members(logits, params["temperature"]), strict=True)
    return keep_top_class(jnp.asarray(sum(share * member for share, member in members)), logits)


ETS = Method(fit_ets, apply_ets, keeps_top_class=True)
