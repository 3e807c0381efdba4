"""The matrix that `auto` finds, for use by other methods."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import ArrayLike

from transts_jax.calibrators.auto import Votes, fit_jointly
from transts_jax.core.rows import row_weights
from transts_jax.transition.anchors import count_predictions
from transts_jax.transition.estimate import TransitionEstimate, from_row_sums


def auto_estimate(
    logits: Any, labels: Any, *, weights: ArrayLike | None = None
) -> TransitionEstimate:
    """Fits the noise together with a confidence map. It runs on the host, and not under `jit`."""
    votes = Votes(np.asarray(labels)[:, None])
    params, _ = fit_jointly(logits, votes, weights=weights, find_range=False)
    counted = row_weights(weights, len(logits)) > 0
    support = count_predictions(jnp.asarray(logits), counted)
    return from_row_sums(jnp.asarray(params["transition"]) * (support > 0)[:, None], support)
