"""Post-hoc calibration methods, as pure functions that fit and apply a map."""

from transts_jax.calibrators import temperature
from transts_jax.calibrators.method import Fitted, Method, Params
from transts_jax.core.names import NameTable

__all__ = ["METHODS", "Fitted", "Method", "Params"]

METHODS: NameTable[Method] = NameTable(
    "method",
    {
        "temperature": temperature.TEMPERATURE,
        "transts": temperature.TRANSTS,
    },
)
