"""`auto`: a confidence map and the label noise, fitted together."""

from typing import Any

import numpy as np
from jaxtyping import Array

from transts_jax.calibrators.auto.confidence import calibrate
from transts_jax.calibrators.auto.fit import fit_jointly
from transts_jax.calibrators.auto.labelling import Votes
from transts_jax.calibrators.method import Fitted, Method


def _fit(
    logits: Array, labels: Array, transition: Array | None = None, *, weights: Any = None
) -> Fitted:
    votes = Votes(np.asarray(labels)[:, None])
    return Fitted(*fit_jointly(logits, votes, transition, weights=weights))


AUTO = Method(_fit, calibrate, keeps_top_class=True, traceable=False)
