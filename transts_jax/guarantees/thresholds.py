"""The lowest confidence above which the predictions reach a precision."""

import numpy as np
from numpy.typing import NDArray

from transts_jax.guarantees.intervals import Cells, Spread
from transts_jax.guarantees.sampling import Values

_NUM_CANDIDATES = 400
# A promise is one-sided, where an interval has two chances to make up for a shortfall.
_UNSEEN = 1.0


def candidates(confidence: NDArray[np.float32]) -> tuple[Values, Cells]:
    """Falling cutoffs that end at 0, and the nested cells of the rows at or above each."""
    rising = np.sort(confidence)
    places = np.searchsorted(rising, rising[:: max(len(rising) // _NUM_CANDIDATES, 1)])
    places = places[places > 0]
    # Halfway between two rows, rounding on another device cannot move either across.
    halfway = (rising[places] + rising[places - 1]) / 2
    halfway = np.where(halfway > rising[places - 1], halfway, rising[places])
    cutoffs = np.union1d(halfway, np.zeros(1, np.float32))
    of_rows = len(cutoffs) - np.searchsorted(cutoffs, confidence, side="right")
    return cutoffs[::-1].astype(float), Cells(of_rows, len(cutoffs), nested=True)


def last_safe(right: Spread, claimed: Values, precision: float, level: float) -> int | None:
    """The last of the nested cells that is shown to reach the precision, if any is.

    Precision need not fall with the cutoff, so the cells are tested in order, up to the first
    failure. The surest cells hold too few checks to pass. So the tests start at the cell whose
    mean confidence, `claimed`, leaves room for the most unforeseen mistakes.
    """
    start = int(np.argmax((claimed - precision) / (right.down.jump[0] + right.row_share[0])))
    passes = right.low(1 - level, _UNSEEN)[start:] >= precision
    num_passed = int(np.argmin(np.append(passes, False)))
    return start + num_passed - 1 if num_passed else None
