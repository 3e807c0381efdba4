"""One row of a comparison."""

import dataclasses

from transts_jax.api import Calibrator
from transts_jax.metrics import Reliability

UNCALIBRATED = "uncalibrated"


@dataclasses.dataclass(frozen=True)
class Result:
    """How one method did on the test rows."""

    method: str
    metrics: dict[str, float]
    reliability: Reliability
    calibrator: Calibrator | None = None

    @property
    def values(self) -> dict[str, float | None]:
        """The metrics and the temperature, by column name."""
        temperature = self.calibrator.temperature if self.calibrator else None
        return {**self.metrics, "temperature": temperature}

    @property
    def notes(self) -> list[str]:
        """Reasons to doubt the row."""
        return self.calibrator.diagnostics["warnings"] if self.calibrator else []
