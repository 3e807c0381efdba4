"""The lowest confidence above which the predictions reach a precision."""

from typing import Any

import numpy as np

from transts_jax.guarantees.arrays import as_floats, namespace
from transts_jax.guarantees.intervals import Cells, Spread
from transts_jax.guarantees.sampling import Values

_NUM_CANDIDATES = 400
# A promise is one-sided, where an interval has two chances to make up for a shortfall.
_UNSEEN = 1.0


def candidates(confidence: Any, counted: Any = None) -> tuple[Values, Cells]:
    """Falling cutoffs that end at 0, and the nested cells of the rows at or above each.

    In JAX their number is fixed, so some repeat, and `counted` is False for padding.
    """
    xp = namespace(confidence)
    counted = xp.ones(len(confidence), bool) if counted is None else counted
    rising, count = xp.sort(xp.where(counted, confidence, np.inf)), counted.sum()
    ranks = xp.arange(min(len(rising), 2 * _NUM_CANDIDATES)) * (count // _NUM_CANDIDATES).clip(1)
    places = xp.searchsorted(rising, rising[xp.where(ranks < count, ranks, 0)])
    # Halfway between two rows, rounding on another device cannot move either across.
    halfway = (rising[places] + rising[places - 1]) / 2
    halfway = xp.where(halfway > rising[places - 1], halfway, rising[places])
    cutoffs = (np.unique if xp is np else xp.sort)(xp.where(places > 0, halfway, 0))
    of_rows = len(cutoffs) - xp.searchsorted(cutoffs, confidence, side="right")
    return as_floats(cutoffs[::-1]), Cells(of_rows, len(cutoffs), nested=True)


def last_safe(right: Spread, claimed: Values, precision: Any, level: Any) -> Any:
    """The last of the nested cells that is shown to reach the precision, or -1.

    Precision need not fall with the cutoff, so the cells are tested in order, up to the first
    failure. The surest cells hold too few checks to pass. So the tests start at the cell whose
    mean confidence, `claimed`, leaves room for the most unforeseen mistakes.
    """
    xp = namespace(claimed)
    start = xp.argmax((claimed - precision) / (right.down.jump[0] + right.row_share[0]))
    passes = (right.low(1 - level, _UNSEEN) >= precision) | (xp.arange(len(claimed)) < start)
    end = xp.argmin(xp.append(passes, False))
    return xp.where(end > start, end - 1, -1)


def accepted(cutoff: Any, probs: Any) -> Any:
    """Marks the rows, of shape (..., K), whose confidence reaches the cutoff."""
    return probs.max(axis=-1) >= cutoff
