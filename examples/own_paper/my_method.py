"""A calibrator of your own: TransTS on logits that are partly scaled by their row's spread."""

import jax
import jax.numpy as jnp

from transts_jax import functional
from transts_jax.calibrators import METHODS, Fitted, Method


def evened(logits):
    return logits / jnp.sqrt(logits.std(axis=1, keepdims=True) + 1e-6)


def fit(logits, labels, transition=None, *, weights=None):
    found = functional.fit_temperature(evened(logits), labels, transition, weights=weights)
    return Fitted({"scale": 1 / found.temperature}, {"converged": found.converged})


def apply(params, logits):
    return jax.nn.softmax(params["scale"] * evened(logits))


METHODS.register("mine", Method(fit, apply, default_estimator="anchor", keeps_top_class=True))
