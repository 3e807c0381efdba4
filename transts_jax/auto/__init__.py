"""The model behind `auto`: a confidence map and the label noise, fitted together."""

from transts_jax.auto.confidence import calibrate
from transts_jax.auto.fit import fit_jointly
from transts_jax.auto.labelling import Votes

__all__ = ["Votes", "calibrate", "fit_jointly"]
