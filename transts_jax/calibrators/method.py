"""What a calibration method consists of."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from jaxtyping import Array

Params = Mapping[str, Any]


class Fitted(NamedTuple):
    """A fit: the arrays that define the map, and those that tell how the solver fared.

    `diagnostics` may hold `converged`, `at_bound`, `loss` and `num_steps`. The first two raise
    warnings in `transts_jax.fit`.
    """

    params: Params
    diagnostics: Params


@dataclasses.dataclass(frozen=True)
class Method:
    """A calibration method.

    Attributes:
        fit: `fit(logits, labels, transition=None, *, weights=None, **options) -> Fitted`.
        apply: `apply(params, logits)`, which returns probabilities of shape (N, K). A map of the
            top label alone returns its confidence, of shape (N,).
        default_estimator: The estimator to use when the caller gives no transition matrix.
            None means that the labels are then taken as clean, except by `auto`.
        keeps_top_class: Whether the predicted class is always that of the largest logit.
        shift_invariant: Whether a constant added to a row's logits changes nothing.
        traceable: Whether `fit` is valid under `jit` and `vmap`. `apply` always is.
        reads_probs: Whether `fit` and `apply` take probabilities in place of logits. A map of
            single probabilities needs their ties intact, which a trip through logits would split.
    """

    fit: Callable[..., Fitted]
    apply: Callable[[Params, Array], Array]
    default_estimator: str | None = None
    keeps_top_class: bool = False
    shift_invariant: bool = True
    traceable: bool = True
    reads_probs: bool = False
