"""TransTS as pure functions for JAX programs: valid under `jit` and `vmap`.

They check shapes but not values, and they never warn: the solver's status comes back as data.
"""

from transts_jax.calibrators.temperature import fit_temperature
from transts_jax.core.likelihood import nll
from transts_jax.core.softmax import apply_temperature
from transts_jax.core.temperature_search import TemperatureFit
from transts_jax.transition.anchors import anchor_transition

__all__ = ["TemperatureFit", "anchor_transition", "apply_temperature", "fit_temperature", "nll"]
