import os
from importlib.metadata import version
from pathlib import Path

# Set through the environment, before JAX loads, so that subprocesses inherit them.
os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(Path(__file__).parents[1] / ".jax_cache"))
os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.1")
# Most of the suite's time is compilation, which these halve. XLA aborts on a flag it lacks.
# To test the code as users compile it, set XLA_FLAGS to nothing.
_QUICK = "--xla_backend_optimization_level=0"
if version("jaxlib").startswith("0.10."):
    _QUICK += " --xla_cpu_use_fusion_emitters=false"
os.environ.setdefault("XLA_FLAGS", _QUICK)

from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")
