"""A config in, a run directory out: the only layer that sees a `ConfigDict`."""

from transts_jax.experiments.config import default_config

__all__ = ["default_config"]
