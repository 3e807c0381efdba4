"""One row of a comparison."""

import dataclasses

from transts_jax.api import Calibrator
from transts_jax.metrics import Reliability

UNCALIBRATED = "uncalibrated"


@dataclasses.dataclass(frozen=True)
class Result:
    """How one method did on the test rows. One that failed has only its notes.

    Attributes:
        notes: What a reader must know of the row, such as reasons to doubt it.
    """

    method: str
    metrics: dict[str, float] = dataclasses.field(default_factory=dict)
    reliability: Reliability | None = None
    calibrator: Calibrator | None = None
    notes: tuple[str, ...] = ()

    @property
    def values(self) -> dict[str, float | None]:
        """The metrics and the temperature, by column name."""
        temperature = self.calibrator.temperature if self.calibrator else None
        return {**self.metrics, "temperature": temperature}
