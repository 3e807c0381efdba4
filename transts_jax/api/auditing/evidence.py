"""What is known of each row's true class, and the quantities that follow from it."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from transts_jax.api.rules import Basis
from transts_jax.guarantees.intervals import Cells, Checks, Quantity, Spread, spread_of
from transts_jax.guarantees.sampling import Indices, Values
from transts_jax.inputs.checks import Floats
from transts_jax.inputs.conversion import Kind
from transts_jax.inputs.votes import Crowd

# Checks that would only just be enough turn out too few about half the time.
_MARGIN = 2.0


@dataclasses.dataclass(frozen=True, eq=False)
class Evidence:
    """The evidence on some rows of a table.

    Attributes:
        readings: For each reading of the labels, the likeliest first, the chance of each true
            class in each row. With a sample there is one, which need not be right.
        checks: The random sample of verified rows, which may be empty.
        places: Where each row lies in the caller's table, in rising order.
        num_given: How many rows that table has.
        kind: What its scores are.
    """

    readings: list[Floats]
    checks: Checks
    weights: Values
    crowd: Crowd
    places: Indices
    num_given: int
    basis: Basis
    class_names: tuple[str, ...] | None = None
    kind: Kind = "logits"

    @classmethod
    def of_clean_labels(cls, labels: Any, num_classes: int, weights: Any = None) -> "Evidence":
        """Labels that are all true are a sample of every row."""
        rows, strata = np.arange(len(labels)), np.zeros(len(labels), np.intp)
        truth = (labels[:, None] == np.arange(num_classes)).astype(np.float32)
        weights = np.ones(len(rows)) if weights is None else weights.astype(float)
        checks, crowd = Checks.of(strata, rows, labels), Crowd(labels[:, None], None, 0)
        return cls([truth], checks, weights, crowd, rows, len(rows), "verified")

    @property
    def num_classes(self) -> int:
        return self.readings[0].shape[1]

    @property
    def num_checked(self) -> int:
        """The rows of the random sample that got an answer."""
        return int(np.sum(self.checks.classes >= 0))

    @property
    def num_unanswered(self) -> int:
        """Those that did not."""
        return len(self.checks.rows) - self.num_checked

    def take(self, rows: Indices) -> "Evidence":
        """The evidence on some of the rows, which must be in rising order."""
        return dataclasses.replace(
            self,
            readings=[chances[rows] for chances in self.readings],
            checks=self.checks.take(rows),
            weights=self.weights[rows],
            crowd=self.crowd.take(rows),
            places=self.places[rows],
        )

    def spread(self, quantity: Quantity, cells: Cells | None = None) -> Spread:
        """The quantity's mean in each cell, or over all the rows."""
        cells = cells or Cells(np.zeros(len(self.places), np.intp))
        return spread_of(quantity, self.weights, self.checks, cells)

    def is_class(self, classes: Indices) -> Quantity:
        """Whether each row's true class is the one given for it. A class of -1 never is."""
        return Quantity.is_class(classes, self.readings, self.checks)

    def entry_of(
        self, table: Floats, limits: tuple[float, float] = (0, 1), *, is_count: bool = False
    ) -> Quantity:
        """Each row's entry, in a table of shape (N, K), for its true class."""
        quantity = Quantity.entry_of(table, self.readings, self.checks)
        return quantity._replace(limits=limits, is_count=is_count)

    def wrong_labels(self) -> Quantity:
        """The share of each row's labels that are wrong."""
        votes = self.crowd.labels
        shares = np.zeros((len(votes), self.num_classes), np.float32)
        for column in votes.T:
            shares[np.arange(len(votes)), column] += column >= 0
        return self.entry_of(1 - shares / shares.sum(axis=1, keepdims=True), is_count=True)

    def more_checks(self) -> list[tuple[int, float]]:
        """Rising numbers of further checks, each with the share of the variance that it leaves."""
        num_rows, num_drawn = int(self.checks.sizes.sum()), int(self.checks.counts.sum())
        steps = np.ceil(10 * 1.15 ** np.arange(100))
        # Two digits are all that a forecast is good for.
        units = 10 ** (np.floor(np.log10(steps)) - 1)
        added = np.unique(np.minimum(np.ceil(steps / units) * units, num_rows - num_drawn))
        return [
            (int(more), (num_rows / (num_drawn + more) - 1) / (num_rows / num_drawn - 1))
            for more in added[added > 0]
        ]

    def checks_until(self, is_enough: Callable[[float], Any]) -> int | None:
        """The fewest further checks whose share of the variance passes a test, if any do."""
        return next((more for more, x in self.more_checks() if is_enough(_MARGIN * x)), None)
