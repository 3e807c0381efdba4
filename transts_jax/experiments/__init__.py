"""A config in, a run directory out: no layer below sees a `ConfigDict`."""

from transts_jax.experiments.config import default_config

__all__ = ["default_config"]
