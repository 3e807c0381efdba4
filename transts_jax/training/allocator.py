"""Keeping XLA's working memory from one training step to the next, on a CPU."""

import ctypes
import os
import platform

# From glibc's malloc.h.
_TRIM_THRESHOLD, _MMAP_MAX, _ARENA_MAX = -1, -4, -8


def keep_freed_memory() -> None:
    """Stops glibc from unmapping large blocks, which the next step would pay to map again.

    It changes the whole process, and must come before JAX starts its threads. So the scripts call
    it, and the library never does. Any `MALLOC_` variable of the user's turns it off.
    """
    if platform.libc_ver()[0] != "glibc" or any(name.startswith("MALLOC_") for name in os.environ):
        return
    for parameter, value in {_ARENA_MAX: 1, _MMAP_MAX: 0, _TRIM_THRESHOLD: -1}.items():
        ctypes.CDLL(None).mallopt(parameter, value)
