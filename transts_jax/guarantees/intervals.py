"""The mean of any quantity that depends on the true class, with an interval.

Every row gives the value that is expected of it, and the checked rows correct the sum by their
surprises, each divided by its chance of being checked. That is unbiased however wrong the
expectations are. Good ones only make the interval narrower.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from transts_jax.guarantees.arrays import (
    as_floats,
    gamma_quantile,
    map_pairs,
    namespace,
    normal_quantile,
    row_products,
    sum_by,
)
from transts_jax.guarantees.sampling import Indices, Values

# How many surprises an interval allows for beyond those that were seen. With 1 it is exact for a
# Poisson count, and so errs on the wide side; with 1/2 it is right only on average over counts.
UNSEEN = 0.75
_TINY = 1e-30


class Checks(NamedTuple):
    """A random sample by strata, as far as it lies in some of the rows.

    Attributes:
        rows: The rows that were drawn.
        classes: The true class of each, or -1 if it got no answer.
        strata: The stratum of every row, drawn or not.
        sizes, counts: The number of rows and of drawn rows in each stratum of the whole table.
        drawn: A JAX program cannot pick rows out. There `rows` are all of them, and this marks
            the drawn ones.
    """

    rows: Indices
    classes: Indices
    strata: Indices
    sizes: Indices
    counts: Indices
    drawn: Any = True

    @classmethod
    def of(cls, strata: Indices, rows: Indices, classes: Any) -> "Checks":
        """The sample of a whole table."""
        return cls(rows, classes, strata, np.bincount(strata), np.bincount(strata[rows]))

    @classmethod
    def none(cls, num_rows: int) -> "Checks":
        """No sample, so that the expectations are taken on trust."""
        empty, one = np.zeros(0, np.intp), np.ones(1, np.intp)
        return cls(empty, empty, np.zeros(num_rows, np.intp), one, one)

    @property
    def is_sample(self) -> bool:
        """False for `none`, and true even for a part that holds no drawn row."""
        return namespace(self.counts) is not np or self.counts.sum() > 1

    @property
    def inverse_chances(self) -> Values:
        """How many rows each row stands for, if it is drawn."""
        return (self.sizes / self.counts.clip(1))[self.strata]

    def answered(self, values: Any) -> Values:
        """A value for each drawn row, or NaN if it got no answer."""
        return namespace(values).where(self.classes >= 0, as_floats(values), np.nan)

    def take(self, rows: Indices) -> "Checks":
        """The part that lies in these rows, which must be in rising order."""
        places = np.minimum(np.searchsorted(rows, self.rows), len(rows) - 1)
        kept = rows[places] == self.rows
        return self._replace(
            rows=places[kept], classes=self.classes[kept], strata=self.strata[rows]
        )


class Quantity(NamedTuple):
    """A number in each row that depends on the row's true class.

    Attributes:
        expected: Shape (readings, N): its expectation under each reading of the labels.
        observed: Its value in each drawn row, or NaN if that got no answer.
        lowest, highest: What it could be in each row.
        limits: What it could be in a fresh row.
        is_count: Whether it is 0 or 1.
    """

    expected: Values
    observed: Values
    lowest: Values
    highest: Values
    limits: tuple[float, float] = (0.0, 1.0)
    is_count: bool = True

    @classmethod
    def is_class(cls, classes: Any, readings: Sequence[Any], checks: Checks) -> "Quantity":
        """Whether each row's true class is the one given for it. A class of -1 never is."""
        xp = namespace(classes)
        rows, possible = xp.arange(len(classes)), as_floats(classes >= 0)
        expected = xp.stack([chances[rows, classes] * possible for chances in readings])
        observed = checks.answered(classes[checks.rows] == checks.classes)
        return cls(expected, observed, xp.zeros_like(possible), possible)

    @classmethod
    def entry_of(cls, table: Any, readings: Sequence[Any], checks: Checks) -> "Quantity":
        """Each row's entry, in a table of shape (N, K), for its true class."""
        expected = namespace(table).stack([row_products(chances, table) for chances in readings])
        observed = checks.answered(table[checks.rows, checks.classes])
        ends = as_floats(table.min(axis=1)), as_floats(table.max(axis=1))
        return cls(as_floats(expected), observed, *ends)


def corrected_rows(quantity: Quantity, checks: Checks) -> Values:
    """Each row's expected value, with a checked row's surprise standing for the rows like it."""
    values, rows = quantity.expected[0].copy(), checks.rows
    values[rows] += np.nan_to_num(quantity.observed - values[rows]) * checks.inverse_chances[rows]
    return values


class Side(NamedTuple):
    """The surprises that move a mean in one direction.

    Attributes:
        variance: Their part of the variance that comes from checking only some rows.
        jump: How far one more of them would move the mean.
        room: How far all the rows together could move it.
        is_excluded: Whether a checked row shows that the mean is not at that side's limit.
    """

    variance: Values
    jump: Values
    room: Values
    is_excluded: Values


class Spread(NamedTuple):
    """The mean in each cell, and what makes it uncertain. Arrays have shape (scenarios, cells).

    A scenario is a reading of the labels, or a way to fill in the missing answers. The first is
    the likeliest, and an interval covers them all.

    Attributes:
        mass: The cell's total weight.
        table_variance: What the mean would still have for fresh rows, with every row checked.
        row_share: The share of the cell that one row is.
    """

    mass: Values
    mean: Values
    down: Side
    up: Side
    table_variance: Values
    row_share: Values
    limits: tuple[float, float]
    is_count: bool

    @property
    def value(self) -> Values:
        """The best estimate in each cell, or NaN in an empty one."""
        return namespace(self.mean).where(self.mass[0] > 0, self.mean[0], np.nan)

    @property
    def variance(self) -> Values:
        """That of `value`, as an estimate for fresh rows."""
        return (self.down.variance + self.up.variance + self.table_variance)[0]

    def low(self, tail: float, unseen: float = UNSEEN) -> Values:
        """A bound that lies above the truth with a chance of about `tail`."""
        lows = self.mean - self._reach(tail, unseen, downwards=True)
        lows = namespace(lows).where(self.down.is_excluded, lows, -np.inf)
        return lows.min(axis=0).clip(*self.limits)

    def high(self, tail: float, unseen: float = UNSEEN) -> Values:
        """A bound that lies below the truth with a chance of about `tail`."""
        highs = self.mean + self._reach(tail, unseen, downwards=False)
        highs = namespace(highs).where(self.up.is_excluded, highs, np.inf)
        return highs.max(axis=0).clip(*self.limits)

    def interval(self, level: float) -> tuple[Values, Values, Values]:
        """The value, and the two ends of its interval."""
        return self.value, self.low((1 - level) / 2), self.high((1 - level) / 2)

    def scaled(self, factor: float) -> "Spread":
        """As if checking only some rows left this share of its variance and of its jumps."""
        down, up = (
            Side(factor * x.variance, factor * x.jump, *x[2:]) for x in (self.down, self.up)
        )
        return self._replace(down=down, up=up)

    def _reach(self, tail: float, unseen: float, *, downwards: bool) -> Values:
        """The truth may have more surprises that way than the sample, and fewer the other way."""
        lowest, highest = self.limits
        down, up = (
            self._sources(self.down, self.mean - lowest),
            self._sources(self.up, highest - self.mean),
        )
        along, against = (down, up) if downwards else (up, down)
        parts = [_more(*source, tail, unseen) for source in along]
        if self.is_count:
            parts += [_fewer(*source, tail, unseen) for source in against]
        else:
            # Such a quantity has surprises of all sizes, mostly far below the jump.
            parts += [variance**0.5 * (-normal_quantile(tail)).clip(0) for variance, _ in against]
        return sum(part**2 for part in parts) ** 0.5

    def _sources(self, side: Side, distance: Values) -> list[tuple[Values, Values]]:
        """A side's variance and jump from checking only some rows, and from drawing the table."""
        # The side with the farther limit has the rarer and larger deviations.
        xp, span = namespace(distance), self.limits[1] - self.limits[0]
        of_table = self.table_variance * distance / span, self.row_share * distance
        # An interval allows for about three unseen surprises, which must fit into the rows.
        jump = xp.minimum(side.jump, side.room / 3)
        # The two jumps add up, but reaches are combined by their squares.
        sources = (side.variance, xp.sqrt(jump * (jump + 2 * of_table[1]))), of_table
        return [(x, xp.maximum(size, 1e-3 * xp.sqrt(x) + 1e-12)) for x, size in sources]


def _more(variance: Values, jump: Values, tail: float, unseen: float) -> Values:
    """How much more some surprises may add up to, taken as a Poisson count of jumps."""
    count = variance / jump**2
    return jump * (gamma_quantile(count + unseen, 1 - tail) - count).clip(0)


def _fewer(variance: Values, jump: Values, tail: float, unseen: float) -> Values:
    count = variance / jump**2
    return jump * (count - gamma_quantile(count + (1 - unseen + 1e-9), tail)).clip(0)


class Cells(NamedTuple):
    """Groups of rows. If they are `nested`, each holds those before it too."""

    of_rows: Indices
    num_cells: int = 1
    nested: bool = False

    def sums(
        self, values: Values, rows: Any = slice(None), parts: Any = 0, size: int = 1
    ) -> Values:
        """Shape (cells, size): the sum over some rows, in each cell and each of `size` parts."""
        places = self.of_rows[rows] * size + parts
        sums = sum_by(places, values, self.num_cells * size).reshape(-1, size)
        return sums.cumsum(axis=0) if self.nested else sums

    def total(self, values: Values, rows: Any = slice(None)) -> Values:
        """The sum in each cell."""
        return self.sums(values, rows)[:, 0]


def spread_of(quantity: Quantity, weights: Values, checks: Checks, cells: Cells) -> Spread:
    """Estimates the weighted mean in each cell."""
    scenarios = [(expected, quantity.observed) for expected in quantity.expected]
    xp = namespace(quantity.observed)
    is_missing = xp.isnan(quantity.observed)
    if xp is not np or is_missing.any():
        # Rows may have been skipped for being hard, so only their worst case is safe.
        fills = quantity.expected[0], quantity.lowest, quantity.highest
        at_checks = (xp.where(checks.drawn, x, fills[0])[checks.rows] for x in fills)
        filled = (xp.where(is_missing, x, quantity.observed) for x in at_checks)
        scenarios = [(quantity.expected[0], observed) for observed in filled]
    columns = map_pairs(lambda x, y: _measure(quantity, x, y, weights, checks, cells), scenarios)
    mass, mean, table_variance, row_share, *sides = columns
    down, up = Side(*sides[:4]), Side(*sides[4:])
    return Spread(
        mass, mean, down, up, table_variance, row_share, quantity.limits, quantity.is_count
    )


def _measure(
    quantity: Quantity,
    expected: Values,
    observed: Values,
    weights: Values,
    checks: Checks,
    cells: Cells,
) -> Values:
    """The arrays of a `Spread` for one scenario."""
    xp = namespace(expected)
    rows, inverse_chances, mass = checks.rows, checks.inverse_chances, cells.total(weights)
    unit = 1 / xp.where(mass > 0, mass, np.inf)

    def moment(power: int, factors: Values) -> Values:
        corrections = (factors * inverse_chances)[rows] * (
            observed**power - expected[rows] ** power
        )
        return cells.total(factors * expected**power) + cells.total(corrections, rows)

    mean, squares = (moment(1, weights) * unit).clip(*quantity.limits), cells.total(weights**2)
    deviations = moment(2, weights**2) - 2 * mean * moment(1, weights**2) + mean**2 * squares
    columns = [mass, mean, xp.maximum(deviations, 0) * unit**2, squares * unit**2]

    surprises, strata = weights[rows] * (observed - expected[rows]), checks.strata[rows]
    sizes, counts = checks.sizes, checks.counts.clip(1)
    factors = sizes / counts * (sizes - counts) / xp.maximum(counts - 1, 1)
    by_stratum = cells.sums(surprises, rows, strata, len(sizes))
    raw = [
        cells.total(factors[strata] * xp.maximum(x, 0) ** 2, rows) for x in (-surprises, surprises)
    ]
    variance = (
        xp.maximum(sum(raw) - (by_stratum**2 * (factors / counts)[None]).sum(axis=1), 0) * unit**2
    )
    rooms = expected - quantity.lowest, quantity.highest - expected
    for part, room, limit in zip(raw, rooms, quantity.limits, strict=True):
        room = weights * xp.maximum(room, 0)
        jump = cells.total(room**2 * (inverse_chances - 1)) / (cells.total(room) + _TINY)
        witnesses = cells.total(xp.abs(observed - limit) * checks.drawn, rows)
        witnesses = witnesses if checks.is_sample else mass
        columns += [variance * part / (sum(raw) + _TINY), jump * unit, cells.total(room) * unit]
        columns.append(witnesses > 0)
    return xp.stack([as_floats(column) for column in columns])


def share_of_two(counts: Spread, level: float) -> tuple[float, float, float]:
    """The second of two cells' share of their counts, with an interval by Fieller's method."""
    (b, a), (b_low, a_low), (b_high, a_high) = (
        np.nan_to_num(counts.interval(level)) * counts.mass[0]
    )
    shares = np.linspace(0, 1, 10_001)
    excess = (1 - shares) * a - shares * b
    below = np.hypot((1 - shares) * (a - a_low), shares * (b_high - b))
    above = np.hypot((1 - shares) * (a_high - a), shares * (b - b_low))
    value = a / (a + b) if a + b > 0 else np.nan
    possible = np.append(shares[(excess <= below + 1e-12) & (-excess <= above + 1e-12)], value)
    return float(value), float(np.nanmin(possible)), float(np.nanmax(possible))
