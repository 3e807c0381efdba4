"""NPC's generative model: a Dirichlet variational autoencoder of the predicted class.

`features` is g(x), a vector of K numbers that a trunk computes from the input.
"""

import functools
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.scipy.special import digamma, gammaln
from jaxtyping import Array, Float, Int

from transts_jax.options import between

# Without a floor, the gradient of the sample can be NaN.
_SMALLEST_UNIFORM = 1e-7
# Keeps the logarithm of an uncapped probability within bounds.
_LEFT_OF_CAP = 0.01
_ENTRIES_PER_CHUNK = 2**22

Heads = Mapping[str, Any]


def init_dense(key: Array, name: str, inputs: int, outputs: int) -> dict[str, Array]:
    """Returns `NAME_kernel` and `NAME_bias`, drawn as PyTorch draws them."""
    drawn = jax.random.uniform(key, (inputs + 1, outputs), jnp.float32, -1, 1) / inputs**0.5
    return {f"{name}_kernel": drawn[:-1], f"{name}_bias": drawn[-1]}


def dense(params: Heads, name: str, *inputs: Array) -> Array:
    """Applies the named layer to the inputs, side by side."""
    joined = jnp.concatenate(inputs, axis=1)
    product = jnp.matmul(joined, params[f"{name}_kernel"], precision=lax.Precision.HIGHEST)
    return product + params[f"{name}_bias"][None]


def init_heads(key: Array, num_classes: int) -> dict[str, Array]:
    """Returns the encoder and the decoder, each a single dense layer."""
    first, second = jax.random.split(key)
    shape = 2 * num_classes, num_classes
    return init_dense(first, "encoder", *shape) | init_dense(second, "decoder", *shape)


def _concentration(encoded: Array) -> Array:
    return jax.nn.softplus(encoded) + 1 + 1 / encoded.shape[-1]


def default_strength(num_classes: int) -> float:
    """The paper's ρ of 5, or more under 10 classes, where copying the prediction costs less."""
    return max(5.0, 50 / num_classes)


def check_strength(strength: Any, num_classes: int) -> float:
    """Returns the strength of the prior, or its default for None."""
    if strength is None:
        return default_strength(num_classes)
    return between(0.1, 1000)("strength", strength)


def prior_concentration(weights: Float[Array, "n k"], strength: float) -> Float[Array, "n k"]:
    """The Dirichlet prior of the true class, from weights that sum to 1 in each row."""
    return 1 + 1 / weights.shape[1] + strength * weights


def gamma_kl(posterior: Array, prior: Array) -> Float[Array, " n"]:
    """The KL divergence of products of Gamma laws. Unlike the Dirichlet's, it pins their sum."""
    terms = gammaln(prior) - gammaln(posterior) + (posterior - prior) * digamma(posterior)
    return terms.sum(axis=-1)


def gamma_sample(concentration: Array, uniform: Array) -> Array:
    """The approximate inverse of the Gamma distribution function (Joo et al., 2020)."""
    log_uniform = jnp.log(jnp.maximum(uniform, _SMALLEST_UNIFORM))
    return jnp.exp((log_uniform + jnp.log(concentration) + gammaln(concentration)) / concentration)


def negative_elbo(
    heads: Heads,
    features: Float[Array, "n k"],
    predicted: Int[Array, " n"],
    prior: Float[Array, "n k"],
    uniform: Float[Array, "n k"],
) -> Float[Array, " n"]:
    """Each row's loss, given uniform draws for its one sample."""
    one_hot = jax.nn.one_hot(predicted, features.shape[1], dtype=jnp.float32)
    posterior = _concentration(dense(heads, "encoder", features, one_hot))
    decoded = dense(heads, "decoder", features, gamma_sample(posterior, uniform))
    # K independent binary terms, as published, and not a softmax.
    reconstruction = jnp.sum(jax.nn.softplus(decoded) - one_hot * decoded, axis=1)
    return reconstruction + gamma_kl(posterior, prior)


def correction_matrix(
    heads: Heads, features: Float[Array, " k"], *, capped: bool = True
) -> Float[Array, "k k"]:
    """H(x): at [k, j], the chance of true class j if k is predicted. Rows are Dirichlet modes.

    The 1 / K that every class gets from the prior caps a mode, so that all clear cases look alike.
    Without `capped` it is left out, which keeps the differences that a calibrator needs.
    """
    of_features, of_class = jnp.split(jnp.asarray(heads["encoder_kernel"]), 2)
    shared = jnp.matmul(features, of_features, precision=lax.Precision.HIGHEST)
    evidence = jax.nn.softplus(of_class + (shared + heads["encoder_bias"])[None])
    excess = evidence + (1 if capped else _LEFT_OF_CAP) / len(features)
    return excess / excess.sum(axis=1, keepdims=True)


@functools.partial(jax.jit, static_argnames="capped")
def corrected_probs(
    heads: Heads, features: Array, probs: Array, *, capped: bool = True
) -> Float[Array, "n k"]:
    """The chance of each true class: the classifier's probabilities times H(x)."""

    def correct(row: tuple[Array, Array]) -> Array:
        return jnp.sum(row[1][:, None] * correction_matrix(heads, row[0], capped=capped), axis=0)

    rows_at_once = max(1, _ENTRIES_PER_CHUNK // probs.shape[1] ** 2)
    return lax.map(correct, (features, probs), batch_size=rows_at_once)


@jax.jit
def predicted_and_true(heads: Heads, features: Array, probs: Array) -> Float[Array, "k k"]:
    """At [k, j], the expected number of rows of true class j that are predicted as k."""

    def add(total: Array, row: tuple[Array, Array]) -> tuple[Array, None]:
        return total + row[1][:, None] * correction_matrix(heads, row[0]), None

    return lax.scan(add, jnp.zeros((probs.shape[1],) * 2, jnp.float32), (features, probs))[0]
