import importlib
import itertools
import os
from importlib.metadata import version
from pathlib import Path

import pytest
from hypothesis import settings

from transts_jax.training import huge_pages

# Set through the environment, before JAX loads, so that subprocesses inherit them.
os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(Path(__file__).parents[1] / ".jax_cache"))
os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
# Most programs here take longer to compile than to run. XLA aborts on a flag that it lacks.
os.environ.setdefault("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")
_QUICK = "--xla_cpu_parallel_codegen_split_count=1"
if version("jaxlib").startswith("0.10."):
    _QUICK += " --xla_cpu_use_fusion_emitters=false"
os.environ.setdefault("XLA_FLAGS", _QUICK)
os.environ.update(huge_pages.environment())
# Otherwise each of the many subprocesses would compile the package's source again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

# Each worker keeps to its own cores, or the idle threads of one would spin on those of the other.
if (_WORKER := os.environ.get("PYTEST_XDIST_WORKER")) and hasattr(os, "sched_setaffinity"):
    _CORES, _WORKERS = sorted(os.sched_getaffinity(0)), int(os.environ["PYTEST_XDIST_WORKER_COUNT"])
    if len(_CORES) >= _WORKERS:
        os.sched_setaffinity(0, _CORES[int(_WORKER.removeprefix("gw")) :: _WORKERS])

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


@pytest.fixture(scope="module")
def optimised():
    """For tests that run a few programs for long."""
    config, name = importlib.import_module("jax").config, "jax_disable_most_optimizations"
    before = config.read(name)
    config.update(name, False)
    yield
    config.update(name, before)


@pytest.fixture(scope="module")
def short_frozen_fits():
    """For tests of what surrounds NPC's frozen form. tests/correction has it at full length."""
    frozen = importlib.import_module("transts_jax.correction.frozen")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(frozen, "_LEAST_STEPS", 500)
        frozen.fit_frozen.clear_cache()
        yield
    frozen.fit_frozen.clear_cache()
