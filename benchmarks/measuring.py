"""Time and peak memory of a call, within one process."""

import ctypes
import math
import re
import statistics
import time
from pathlib import Path
from typing import Any, NamedTuple

_STATUS = Path("/proc/self/status")
# Long enough for a library's idle threads to stop spinning, which would slow the next one.
_PAUSE = 0.3


class Measured(NamedTuple):
    answer: Any
    first: float
    warm: float
    peak_bytes: float


def _memory(field):
    return 1024 * int(re.search(rf"{field}:\s+(\d+)", _STATUS.read_text())[1])


def peak_bytes(call):
    """Returns how far the call raises the resident memory. Only Linux can tell."""
    if not _STATUS.exists():
        return math.nan
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before = _memory("VmRSS")
    call()
    return _memory("VmHWM") - before


def timed(call):
    start = time.perf_counter()
    answer = call()
    return answer, time.perf_counter() - start


def measure(call, seconds=1.5):
    """The warm time is the median of as many calls as fit in `seconds`, and at least one."""
    time.sleep(_PAUSE)
    answer, first = timed(call)
    peak, warm = timed(lambda: peak_bytes(call))
    if warm < seconds:
        times = []
        while len(times) < 3 or sum(times) < seconds:
            times.append(timed(call)[1])
        warm = statistics.median(times)
    return Measured(answer, first, warm, peak)
