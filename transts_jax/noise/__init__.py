"""Seeded generators of label noise."""

from transts_jax.noise.generators import NOISE_KINDS, LabelledData, corrupt
from transts_jax.noise.matrix_file import load_matrix
from transts_jax.noise.sampling import NoisyLabels, draw_labels, realised_transition

__all__ = [
    "NOISE_KINDS",
    "LabelledData",
    "NoisyLabels",
    "corrupt",
    "draw_labels",
    "load_matrix",
    "realised_transition",
]
