"""Seeded generators of label noise."""

from transts_jax.noise.generators import NOISE_KINDS, LabelledData, NoisyLabels, corrupt
from transts_jax.noise.matrices import draw_labels, realised_transition
from transts_jax.noise.matrix_file import load_matrix

__all__ = [
    "NOISE_KINDS",
    "LabelledData",
    "NoisyLabels",
    "corrupt",
    "draw_labels",
    "load_matrix",
    "realised_transition",
]
