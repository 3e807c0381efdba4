"""Telling the user early that a run is too long for a CPU."""

import time

import jax

from transts_jax.core.progress import say

_SECONDS_TO_MEASURE = 5
_HOURS_WORTH_A_WARNING = 1


class Forecast:
    """Times the first steps after compilation, and speaks at most once."""

    def __init__(self, steps_left: int) -> None:
        self._steps_left = steps_left
        self._start: float | None = None
        self._steps_timed = 0
        self._settled = jax.default_backend() != "cpu"

    def count_step(self) -> None:
        """Notes that a step has finished."""
        now = time.monotonic()
        if self._start is None:
            self._start = now
            return
        self._steps_timed += 1
        if self._settled or now - self._start < _SECONDS_TO_MEASURE:
            return
        self._settled = True
        seconds_per_step = (now - self._start) / self._steps_timed
        hours = seconds_per_step * self._steps_left / 3600
        if hours > _HOURS_WORTH_A_WARNING:
            span = f"{hours:.1f} hours" if hours < 48 else f"{hours / 24:,.0f} days"
            say(
                f"There is no accelerator. At {seconds_per_step:.2g} s a step, training this "
                f"network will take about {span}. For a run of minutes, add :quick to the "
                "config's path: --config=configs/NAME.py:quick"
            )
