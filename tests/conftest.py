import importlib
import itertools
import os
from importlib.metadata import version
from pathlib import Path

import pytest
from hypothesis import settings

# Set through the environment, before JAX loads, so that subprocesses inherit them.
os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(Path(__file__).parents[1] / ".jax_cache"))
os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.1")
# Most of the suite's time is compilation, which these halve. XLA aborts on a flag it lacks.
# To test the code as users compile it, set XLA_FLAGS to nothing.
_QUICK = "--xla_backend_optimization_level=0"
if version("jaxlib").startswith("0.10."):
    _QUICK += " --xla_cpu_use_fusion_emitters=false"
os.environ.setdefault("XLA_FLAGS", _QUICK)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")

_MAPS, _MOST_MAPS = Path("/proc/self/maps"), 30_000
_TESTS_RUN = itertools.count()


@pytest.fixture(autouse=True)
def _release_compiled_programs():
    """Each holds memory maps, and XLA crashes once a process has Linux's limit of 65,530."""
    yield
    if (
        _MAPS.exists()
        and next(_TESTS_RUN) % 10 == 0
        and _MAPS.read_bytes().count(b"\n") > _MOST_MAPS
    ):
        importlib.import_module("jax").clear_caches()
