"""Choosing a method by its Brier score, when the share of wrong labels is in doubt.

Each reading of the labels scores the methods through its own noise matrix. A method's regret under
a reading is how much worse it is than the best one there.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from transts_jax.inputs.checks import Floats

# A gain in the Brier score that is smaller is not worth a calibrator, however sure it is.
_LEAST_GAIN = 0.0005


class RowLosses(NamedTuple):
    """The Brier score of each test row.

    Attributes:
        noise_rates: Those of the readings, in rising order.
        losses: Shape (readings, rows), weighted so that a reading's mean is its Brier score.
    """

    noise_rates: tuple[float, ...]
    losses: Floats


def _chance_gap(first: Floats, second: Floats) -> float:
    """The standard error of a paired difference, and the least gain that matters."""
    return float(np.std(first - second, dtype=float) / np.sqrt(len(first))) + _LEAST_GAIN


def choose(losses: Mapping[str, Floats], safest: str) -> str:
    """The method whose worst regret is least, unless chance explains its lead over `safest`."""
    means = {name: rows.mean(axis=1, dtype=float) for name, rows in losses.items()}
    least = np.min(list(means.values()), axis=0)
    regrets = {name: mean - least for name, mean in means.items()}
    best = min(regrets, key=lambda name: regrets[name].max())
    reading = regrets[safest].argmax()
    lead = regrets[safest].max() - regrets[best].max()
    return best if lead > _chance_gap(losses[best][reading], losses[safest][reading]) else safest


def choose_at_ends(losses: Mapping[str, Floats], safest: str) -> tuple[str, str] | None:
    """The choices at the lowest and the highest rate, if each is clearly worse at the other end."""
    low, high = (
        choose({name: rows[[end]] for name, rows in losses.items()}, safest) for end in (0, -1)
    )

    def is_clearly_worse(name: str, rival: str, end: int) -> bool:
        own, other = losses[name][end], losses[rival][end]
        return np.mean(own - other, dtype=float) > _chance_gap(own, other)

    if is_clearly_worse(high, low, 0) and is_clearly_worse(low, high, -1):
        return low, high
    return None
