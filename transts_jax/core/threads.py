"""Keeping NumPy's threads out of JAX's way."""

import functools
from contextlib import AbstractContextManager
from typing import Any

from threadpoolctl import ThreadpoolController

_thread_pools = functools.cache(ThreadpoolController)


def one_blas_thread() -> AbstractContextManager[Any]:
    """BLAS threads spin after their work, which halves the speed of the next JAX call."""
    return _thread_pools().limit(limits=1, user_api="blas")
