"""From what a caller has, logits or probabilities, to what methods take."""

import math
from collections.abc import Callable
from typing import Any, Literal

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike

from transts_jax.core.softmax import apply_temperature
from transts_jax.inputs import checks
from transts_jax.inputs.checks import Floats

Kind = Literal["logits", "probs"]

# The log of the smallest normal float32: as close to a probability of 0 as arithmetic gets.
LOWEST_ZERO_GAP = float(np.log(np.finfo(np.float32).tiny))
# JAX programs mask a class with the lowest number of their dtype, which would overflow in a map.
_MASKED_BELOW = -1e30


def pick_kind(logits: Any, probs: Any) -> tuple[Kind, Any]:
    """Returns which of the two was given, and its value. The kind is never guessed."""
    if (logits is None) == (probs is None):
        raise TypeError("Pass exactly one of logits and probs=.")
    return ("logits", logits) if probs is None else ("probs", probs)


def pick_scores(expected: Kind, positional: Any, logits: Any, probs: Any) -> tuple[Kind, Any]:
    """The same with a positional array, which is refused where probabilities are `expected`."""
    if positional is not None:
        if expected == "probs":
            raise TypeError(
                "This calibrator was fitted on probabilities, and a positional array would "
                "be read as logits. Pass probs=."
            )
        if logits is not None:
            raise TypeError("logits was given twice.")
        logits = positional
    return pick_kind(logits, probs)


def _log_of_probs(values: Any, name: str) -> Floats:
    with np.errstate(divide="ignore"):
        return np.log(checks.check_probs(values, name)).astype(np.float32, copy=False)


# Each returns checked float32 logits of shape (N, K), with -inf for a probability of 0.
TO_LOGITS: dict[Kind, Callable[[Any, str], Floats]] = {
    "logits": checks.check_logits,
    "probs": _log_of_probs,
}


def _checked_probs(values: Any, name: str) -> Floats:
    return checks.check_probs(values, name).astype(np.float32, copy=False)


def _softmax_of_logits(values: Any, name: str) -> Floats:
    return np.asarray(apply_temperature(checks.check_logits(values, name), 1.0))


# Each returns checked float32 probabilities of shape (N, K). Zeros and ties stay as they are.
TO_PROBS: dict[Kind, Callable[[Any, str], Floats]] = {
    "logits": _softmax_of_logits,
    "probs": _checked_probs,
}


def _gap_below_each_row(logits: Floats) -> Floats:
    """The gap from each row's top logit to half of its smallest positive probability."""
    lowest = logits.min(axis=1, where=np.isfinite(logits), initial=np.inf)
    return lowest - logits.max(axis=1) - np.log(2, dtype=np.float32)


def choose_zero_gap(logits: Floats) -> float | None:
    """Says how far below its row's top logit a probability of 0 should be put, if there is one.

    No temperature can lift an exact 0, so one label on it would make the likelihood 0. A zero
    means "too small to record", and the smallest value that was recorded tells how small that
    is: 0.01 for a forest of 100 trees, 1e-45 for a float32 softmax. All the zeros of a row
    together get at most 1% of its top probability.
    """
    return None if logits.min() > -np.inf else lowest_gap(logits)


def lowest_gap(logits: Floats) -> float:
    """What `choose_zero_gap` gives for these rows, whether or not they hold a zero."""
    return float(min(_gap_below_each_row(logits).min(), np.log(0.01 / logits.shape[1])))


def fill_zeros(logits: Floats, zero_gap: float | None) -> Floats:
    """Replaces -inf by a logit `zero_gap` below the row's top, and below all its other logits."""
    if logits.min() > -np.inf:
        return logits
    gaps = np.minimum(_gap_below_each_row(logits), zero_gap or LOWEST_ZERO_GAP)
    return np.where(np.isneginf(logits), (logits.max(axis=1) + gaps)[:, None], logits)


def _zeros_and_gaps(logits: Array) -> tuple[Array, Array]:
    is_zero = logits < _MASKED_BELOW
    lowest = jnp.min(logits, axis=1, where=~is_zero, initial=jnp.inf)
    return is_zero, lowest - logits.max(axis=1) - math.log(2)


def zero_gap_traced(logits: Array) -> Array:
    """`choose_zero_gap` inside a JAX program. Without a zero it is `LOWEST_ZERO_GAP`."""
    is_zero, gaps = _zeros_and_gaps(lax.stop_gradient(logits))
    gap = jnp.minimum(gaps.min(), math.log(0.01 / logits.shape[1]))
    return jnp.where(is_zero.any(), gap, LOWEST_ZERO_GAP)


def fill_zeros_traced(logits: Array, zero_gap: ArrayLike) -> Array:
    """`fill_zeros` inside a JAX program. A row of nothing but zeros becomes a tie."""
    values = lax.stop_gradient(logits)
    is_zero, gaps = _zeros_and_gaps(values)
    filled = jnp.where(is_zero.all(axis=1), 0, values.max(axis=1) + jnp.minimum(gaps, zero_gap))
    return jnp.where(is_zero, filled[:, None], logits)
