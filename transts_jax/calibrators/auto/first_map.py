"""The confidence map of calibrators that were saved in version 1 of the format."""

from collections.abc import Mapping
from typing import Any

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from transts_jax.calibrators.auto.gaps import is_class, margins, scaled_gaps
from transts_jax.core.softmax import top_class


def first_class_probs(params: Mapping[str, Any], logits: Array) -> Float[Array, "n k"]:
    """A softmax over eight measures of how far each class trails the top one."""
    top, pair_gaps = top_class(logits), params["pair_gaps"]
    gaps = scaled_gaps(logits, params["scale"])
    relative = gaps * lax.rsqrt(pair_gaps)[top]
    gap, log_gap, margin, mean_gap, bonus, reverse, own_margin, top_margin = params["coefficients"]
    log_margins = jnp.log(params["class_margins"])
    by_pair = reverse * jnp.log1p(pair_gaps.T) + own_margin * log_margins[None]
    by_row = bonus + margin * jnp.log1p(margins(gaps, top))
    by_row += mean_gap * jnp.log(gaps.mean(axis=1) + 1e-3)
    by_row += top_margin * log_margins[top]
    behind = gap * relative + log_gap * jnp.log1p(relative) + by_pair[top] + by_row[:, None]
    odds = jnp.where(is_class(top, len(log_margins)), 1, jnp.exp(-jnp.maximum(behind, -30)))
    return odds * (1 / odds.sum(axis=1, keepdims=True))
