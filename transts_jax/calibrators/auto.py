"""`auto` as an entry of the table of methods. `transts_jax.auto` has the model."""

from typing import Any

import numpy as np
from jaxtyping import Array

from transts_jax.auto import Votes, calibrate, fit_jointly
from transts_jax.calibrators.method import Fitted, Method


def _fit(
    logits: Array, labels: Array, transition: Array | None = None, *, weights: Any = None
) -> Fitted:
    votes = Votes(np.asarray(labels)[:, None])
    return Fitted(*fit_jointly(logits, votes, transition, weights=weights))


AUTO = Method(_fit, calibrate, keeps_top_class=True, traceable=False)
