"""Terms that several training methods add to their losses."""

import math

import jax
import jax.numpy as jnp
from jaxtyping import Array

from transts_jax.training.losses.base import Logits, PerRow


def entropy(logits: Logits) -> PerRow:
    """The entropy of each row's probabilities."""
    log_probs = jax.nn.log_softmax(logits)
    return -jnp.sum(jnp.exp(log_probs) * log_probs, axis=1)


def prior_divergence(logits: Logits) -> Array:
    """The KL divergence from the uniform distribution to the batch's mean probabilities."""
    num_rows, num_classes = logits.shape
    log_totals = jax.nn.logsumexp(jax.nn.log_softmax(logits), axis=0)
    return math.log(num_rows / num_classes) - log_totals.mean()
