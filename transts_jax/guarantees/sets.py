"""The probability from which a class must enter a prediction set, to reach a coverage."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from transts_jax.guarantees.intervals import Checks, Spread
from transts_jax.guarantees.sampling import Values

Table = NDArray[np.float32]

# Cutoffs are evenly spaced in log-odds, as far as float32 tells probabilities from 1.
_LOWEST, _STEP, _NUM_CUTOFFS = -24.0, 0.01, 4000
_SCORES_PER_BLOCK = 2**19
CUTOFFS = np.nextafter(expit(_LOWEST + _STEP * np.arange(_NUM_CUTOFFS)).astype("f4"), np.float32(0))
CUTOFFS[0] = 0


class Coverages(NamedTuple):
    """The estimated weight of true classes that each cutoff covers and misses.

    Both have shape (1, cutoffs), or (K, cutoffs) for each class apart.
    """

    covered: Values
    missed: Values

    def cutoffs(self, coverage: float | Values) -> Table:
        """The highest cutoffs that reach a coverage, or 0.

        An estimated curve may wobble. Counting the cutoffs that pass favours neither the first
        crossing nor the last.
        """
        target = np.reshape(coverage, (-1, 1))
        passes = (1 - target) * self.covered >= target * self.missed
        passes &= (self.covered > 0) & (target < 1)
        return CUTOFFS[np.maximum(passes.sum(axis=1) - 1, 0)]


def _histogram(probs: Table, amounts: NDArray[np.floating], per_class: bool) -> Values:
    """Sums the amounts by the highest cutoff that their probability reaches."""
    offsets = _NUM_CUTOFFS * np.arange(probs.shape[1] if per_class else 1)
    sums = np.zeros(len(offsets) * _NUM_CUTOFFS)
    height = max(max(_SCORES_PER_BLOCK, len(sums)) // probs.shape[1], 1)
    for start in range(0, len(probs), height):
        block = probs[start : start + height]
        log_odds = np.log(np.maximum(block, 1e-20) / np.maximum(1 - block, 1e-9))
        places = ((log_odds - _LOWEST) / _STEP).clip(0, _NUM_CUTOFFS - 1).astype(np.intp) + offsets
        sums += np.bincount(places.ravel(), amounts[start : start + height].ravel(), len(sums))
    return sums.reshape(len(offsets), -1)


def coverages(
    probs: Table, chances: Table, weights: Values, checks: Checks, per_class: bool
) -> Coverages:
    """`chances` are those of each true class given the labels too, and may be wrong."""
    rows, classes = checks.rows, checks.classes
    stands_for = (weights * checks.inverse_chances)[rows].astype(np.float32)
    # A row without an answer counts as missed wherever it could be.
    if not per_class:
        classes = np.where(classes >= 0, classes, probs[rows].argmin(axis=1))
    amounts, has_class = chances * weights[:, None].astype(np.float32), classes >= 0
    amounts[rows] -= stands_for[:, None] * chances[rows]
    amounts[rows[has_class], classes[has_class]] += stands_for[has_class]
    known = _histogram(probs, amounts, per_class)
    skipped = np.repeat(stands_for[~has_class, None], probs.shape[1], axis=1)
    missed = known + _histogram(probs[rows[~has_class]], skipped, per_class)
    return Coverages(known[:, ::-1].cumsum(axis=1)[:, ::-1], missed.cumsum(axis=1) - missed)


def targets(coverage: float, misses: list[Spread], shares: Values) -> Values:
    """The estimated coverage to ask for, so that the true one is reached on average. 1 is too much.

    A cutoff that is fitted to a sample covers less of fresh rows. With equal chances, the margin is
    that of split conformal prediction: one row of the sample.

    Args:
        coverage: What is promised.
        misses: The share of all the rows that the sets miss, at the cutoffs for `coverage`.
        shares: The share of the rows that each entry of `misses` is about.
    """
    shares = np.maximum(shares, 1e-12)
    variances = np.concatenate([x.variance for x in misses]) / shares**2
    jumps = np.concatenate([x.up.jump[0] + x.row_share[0] for x in misses]) / shares
    # If one miss would use up the whole allowance, then seeing none shows nothing.
    return np.where(jumps > 1 - coverage, 1, coverage + variances / (1 - coverage))
