"""What someone who must decide needs first: how good a model is, and what to do next."""

import dataclasses
from collections.abc import Mapping
from typing import Any, NamedTuple

from transts_jax.api import Assessment, Audit, Estimate
from transts_jax.api.auditing.assessment import SafeCutoff
from transts_jax.metrics.curves import Coverage

PRECISIONS = (0.8, 0.9, 0.95, 0.99)
# An accuracy that is known to within this is good enough for most decisions.
ENOUGH_REACH = 0.02
_FIRST_CHECKS, _MOST_FURTHER_CHECKS = (100, 150, 200), 500


class NextChecks(NamedTuple):
    """How many more rows to check, and half the width that the accuracy's interval should have."""

    num_rows: int
    reach: float


class Slice(NamedTuple):
    """The figures of the rows that share a value."""

    name: Any
    num_rows: int
    num_checked: int
    accuracy: Estimate
    noise_rate: Estimate


@dataclasses.dataclass(frozen=True, kw_only=True)
class Overview:
    """The figures of an audit that a report opens with.

    Attributes:
        accuracy: That of the scores as they were given. Its basis is that of all the figures.
        calibrated_accuracy: That of `method`, whose confidence the thresholds apply to.
        cutoffs: By the precision that each must reach.
        next_checks: None if there are checks enough.
        warnings: Those about the checks.
        is_of_audit: Whether the calibrator is an audit's own, and no fit of a comparison.
    """

    level: float
    num_rows: int
    num_checked: int
    num_unanswered: int
    accuracy: Estimate
    method: str
    calibrated_accuracy: Estimate
    coverage: Coverage
    cutoffs: Mapping[float, SafeCutoff]
    slices: tuple[Slice, ...] = ()
    next_checks: NextChecks | None = None
    warnings: tuple[str, ...] = ()
    is_of_audit: bool = False

    @property
    def is_verified(self) -> bool:
        """Whether the figures rest on true classes."""
        return self.accuracy.basis == "verified"

    @classmethod
    def of(
        cls, before: Assessment, after: Assessment, method: str, level: float = 0.9
    ) -> "Overview":
        """Takes the given and the calibrated predictions for the same rows."""
        return cls(
            level=level,
            num_rows=before.num_rows,
            num_checked=before.num_checked,
            num_unanswered=before.evidence.num_unanswered,
            accuracy=before.accuracy(level),
            method=method,
            calibrated_accuracy=after.accuracy(level),
            coverage=after.coverage_curve(level),
            cutoffs={precision: after.safe_cutoff(precision, level) for precision in PRECISIONS},
        )

    @classmethod
    def of_audit(cls, audit: Audit, level: float = 0.9) -> "Overview":
        """Also says what more checks would buy."""
        found = cls.of(audit.uncalibrated, audit, audit.calibrator.method, level)
        next_checks = _next_checks(audit, found.accuracy, level)
        own = tuple(x for x in audit.warnings if x not in audit.calibrator.warnings)
        return dataclasses.replace(found, next_checks=next_checks, warnings=own, is_of_audit=True)

    def with_slices(self, before: Assessment, groups: Any) -> "Overview":
        """Adds the figures for each value of `groups`, the largest slice first."""
        if groups is None:
            return self
        slices = (
            Slice(name, x.num_rows, x.num_checked, x.accuracy(self.level), x.noise_rate(self.level))
            for name, x in before.by(groups).items()
        )
        return dataclasses.replace(self, slices=tuple(sorted(slices, key=lambda x: -x.num_rows)))


def _next_checks(audit: Audit, accuracy: Estimate, level: float) -> NextChecks | None:
    if audit.basis == "estimated":
        counts = sorted({min(count, audit.num_rows) for count in _FIRST_CHECKS})
        reaches = {count: audit.first_forecast(count, level).likely for count in counts}
    elif accuracy.high - accuracy.low > 2 * ENOUGH_REACH:
        forecast = audit.uncalibrated.forecast(level)
        reaches = {more: x for more, x in forecast.items() if more <= _MOST_FURTHER_CHECKS}
    else:
        return None
    enough = [count for count, reach in reaches.items() if reach <= ENOUGH_REACH]
    count = min(enough, default=max(reaches, default=0))
    return NextChecks(count, reaches[count]) if count else None
