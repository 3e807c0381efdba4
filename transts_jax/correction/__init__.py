"""NPC (Bae et al., 2022): correcting the predicted class of a classifier that learnt noise."""

from transts_jax.correction.analyses import (
    Changes,
    count_changes,
    rank_suspects,
    transition_by_counting,
    transition_from_correction,
)
from transts_jax.correction.priors import PRIORS, Prior

__all__ = [
    "PRIORS",
    "Changes",
    "Prior",
    "count_changes",
    "rank_suspects",
    "transition_by_counting",
    "transition_from_correction",
]
