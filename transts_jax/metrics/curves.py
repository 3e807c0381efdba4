"""Accuracy by confidence, as the figures draw it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Values = NDArray[np.float64]


class Diagram(NamedTuple):
    """For each equal-width bin of confidence. An empty one has share 0 and NaN for the rest."""

    share: Values
    confidence: Values
    accuracy: Values
    low: Values
    high: Values


class Coverage(NamedTuple):
    """For the rows at or above each threshold. With none, the share is 0 and the rest NaN."""

    threshold: Values
    share: Values
    accuracy: Values
    low: Values
    high: Values
