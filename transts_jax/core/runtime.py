"""Settings of the process that make JAX quicker: its cache of programs, and NumPy's threads."""

import functools
import os
from collections.abc import Callable
from contextlib import AbstractContextManager
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
from threadpoolctl import ThreadpoolController

# JAX's own threshold of a second would skip most of the calibrators.
_SECONDS_WORTH_KEEPING = 0.05
# On some CPUs, these print a false warning of a crash for each program that they load.
_NOISY_JAXLIBS = ("0.10.0", "0.10.1")


def use_persistent_cache() -> None:
    """Turns JAX's cache on, unless the user has set it up or there is nowhere to write.

    It changes settings of the whole process, so the scripts call it and the library never does.
    """
    if "JAX_COMPILATION_CACHE_DIR" in os.environ or version("jaxlib") in _NOISY_JAXLIBS:
        return
    try:
        folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "transts_jax")
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except (OSError, RuntimeError):
        return
    if os.access(folder, os.W_OK):
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", _SECONDS_WORTH_KEEPING)


def jit_lightly(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """`jax.jit` for a program of very many small steps.

    On a CPU, jaxlib 0.10's older code generator compiles such a program in half the time and a
    sixth of the memory. Only an outermost program may choose it.
    """
    nested = jax.jit(function, **options)
    if not version("jaxlib").startswith("0.10."):
        return nested
    lighter = {"xla_cpu_use_fusion_emitters": False}
    outermost = jax.jit(function, compiler_options=lighter, **options)

    def call(*arguments: Any) -> Any:
        # While a program is traced, even a new array is a tracer.
        values = jax.tree.leaves((arguments, jnp.zeros(1, jnp.float32)))
        is_nested = any(isinstance(value, jax.core.Tracer) for value in values)
        return (nested if is_nested else outermost)(*arguments)

    return call


_thread_pools = functools.cache(ThreadpoolController)


def one_blas_thread() -> AbstractContextManager[Any]:
    """BLAS threads spin after their work, which halves the speed of the next JAX call."""
    return _thread_pools().limit(limits=1, user_api="blas")
