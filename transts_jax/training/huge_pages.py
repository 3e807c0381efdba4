"""Huge pages for training on a CPU.

XLA maps its working memory afresh for every step. In small pages, that can slow a step by half.
"""

import os
import platform
import sys
from pathlib import Path

from transts_jax.training import machine

_KERNEL_MODE = Path("/sys/kernel/mm/transparent_hugepage/enabled")


def environment() -> dict[str, str]:
    """Returns what a new process needs in order to get them, if it lacks them and would gain."""
    if machine.has_gpu() or machine.has_tpu():
        return {}
    on_request = _KERNEL_MODE.exists() and "[madvise]" in _KERNEL_MODE.read_text()
    wanted = on_request and platform.libc_ver()[0] == "glibc" and "GLIBC_TUNABLES" not in os.environ
    return {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"} if wanted else {}


def restart_with_them() -> None:
    """Starts the script again in place, since glibc reads its settings only at the start.

    A script that runs under a debugger, a profiler or another program is left alone.
    """
    if (extra := environment()) and sys.orig_argv[1:] == sys.argv and sys.gettrace() is None:
        os.execve(sys.executable, [sys.executable, *sys.argv], os.environ | extra)
