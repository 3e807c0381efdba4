"""Parameterised temperature scaling: PTS (Tomani, Cremers and Buettner, 2022)."""

import functools
import itertools

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from transts_jax.calibrators.method import Fitted, Method, Params
from transts_jax.calibrators.objectives import fit_cpcs
from transts_jax.core.descent import lbfgs
from transts_jax.core.likelihood import logit_gaps
from transts_jax.core.rows import blank_rows, effective_count, weighted_mean
from transts_jax.core.softmax import apply_temperature
from transts_jax.core.targets import clean_targets, mean_brier
from transts_jax.options import Count, Penalty, Seed

_NUM_INPUTS = 10
_WIDTHS = (5, 5, 1)
_OUTPUT_BIAS = f"bias{len(_WIDTHS) - 1}"
_PRIOR_STRENGTH = 4


def _top_logits(logits: Array) -> Float[Array, "n inputs"]:
    return lax.top_k(jnp.asarray(logits, jnp.float32), min(_NUM_INPUTS, logits.shape[1]))[0]


def _temperatures(params: Params, top_logits: Array) -> Float[Array, "n 1"]:
    x = (top_logits - params["input_mean"][None]) / params["input_scale"]
    for layer in range(len(_WIDTHS)):
        x = jax.nn.squareplus(x, 1) if layer else x
        x = jnp.matmul(x, params[f"kernel{layer}"], precision=lax.Precision.HIGHEST)
        x += params[f"bias{layer}"][None]
    return params["output_scale"] * jnp.exp(jnp.clip(x, -10, 10))


def _constant_network(key: Array, num_inputs: int) -> dict[str, Array]:
    """Returns a network whose output is 0."""
    network = {}
    for layer, shape in enumerate(itertools.pairwise((num_inputs, *_WIDTHS))):
        is_last = layer == len(_WIDTHS) - 1
        kernel = jax.random.normal(jax.random.fold_in(key, layer), shape, jnp.float32)
        network[f"kernel{layer}"] = kernel * (0 if is_last else shape[0] ** -0.5)
        network[f"bias{layer}"] = jnp.zeros(shape[1], jnp.float32)
    return network


@functools.partial(jax.jit, static_argnames="max_steps")
def fit_pts(
    logits: Array,
    labels: Array,
    transition: Array | None = None,
    *,
    weights: Array | None = None,
    penalty: Penalty | None = None,
    seed: Seed = 0,
    max_steps: Count = 1000,
) -> Fitted:
    """Trains a small network that gives each row a temperature, from its ten largest logits.

    It starts at the best single temperature, and `penalty`, on the squares of its weights, pulls
    it back there. The default grows with the variance of the targets and fades as rows are added.

    The published ReLU and absolute value are smoothed, to squareplus and exp. With their kinks, a
    rounding error in the input can move a fitted probability by 0.1.
    """
    start = fit_cpcs(logits, labels, transition, weights=weights, bounds=(0.1, 1e6))
    logits, labels = blank_rows(logits, labels, weights)
    gaps, top_logits = logit_gaps(logits), _top_logits(logits)
    targets = clean_targets(labels, transition, logits.shape[1])
    mean = weighted_mean(top_logits, weights)
    variance = weighted_mean(jnp.square(top_logits - mean[None]).mean(axis=1), weights)
    scales = {
        "input_mean": mean,
        "input_scale": jnp.where(variance > 1e-12, jnp.sqrt(variance), 1),
        "output_scale": start.params["temperature"],
    }

    spread = weighted_mean(jnp.square(targets).sum(axis=1), weights)
    default_penalty = _PRIOR_STRENGTH * spread / effective_count(weights, len(logits))
    strength = default_penalty if penalty is None else penalty

    def loss(network: Params) -> Array:
        terms = jnp.exp(gaps * (1 / _temperatures({**network, **scales}, top_logits)))
        size = sum(jnp.square(x).sum() for name, x in network.items() if name != _OUTPUT_BIAS)
        probs = terms * (1 / terms.sum(axis=1, keepdims=True))
        return mean_brier(probs, targets, weights) + strength * size

    network = _constant_network(jax.random.key(seed), top_logits.shape[1])
    found = lbfgs(loss, network, max_steps, tolerance=1e-4)
    return Fitted({**found.params, **scales}, found.status)


@jax.jit
def apply_pts(params: Params, logits: Array) -> Array:
    """Divides each row by its own temperature."""
    return apply_temperature(logits, _temperatures(params, _top_logits(logits)))


PTS = Method(fit_pts, apply_pts, keeps_top_class=True, shift_invariant=False)
