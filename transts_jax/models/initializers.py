"""The initial weights that the papers' recipes assume."""

import flax.linen as nn
from jax.nn.initializers import Initializer

# PyTorch's default: uniform on ±1/sqrt(fan-in), for kernels and biases alike.
pytorch_kernel = nn.initializers.variance_scaling(1 / 3, "fan_in", "uniform")
normal_by_fan_out = nn.initializers.variance_scaling(2, "fan_out", "normal")


def pytorch_bias(fan_in: int) -> Initializer:
    """The initialiser for the bias of a layer whose units each read `fan_in` numbers."""
    bound = fan_in**-0.5
    uniform = nn.initializers.uniform(2 * bound)
    return lambda *arguments, **options: uniform(*arguments, **options) - bound
