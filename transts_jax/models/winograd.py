"""3×3 convolution by Winograd's F(4×4, 3×3) (Lavin and Gray, 2016).

A 4×4 tile of the output depends on a 6×6 tile of the input. In the right basis that takes 36
products for each pair of channels, where the direct sum takes 144. Every step is an ordinary JAX
operation, so derivatives of any order come by themselves, with the same saving.
"""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from numpy.typing import NDArray

TILE = 4

# With these points the relative error is about 1e-6, close to that of the direct sum.
_POINTS = np.array([0, 2 / 3, -2 / 3, 3 / 2, -3 / 2])


def _evaluation(num_coefficients: int) -> NDArray[np.floating]:
    """The matrix that evaluates a polynomial at each of the points and at infinity."""
    finite = np.vander(_POINTS, num_coefficients, increasing=True)
    return np.vstack([finite, np.eye(num_coefficients)[-1]])


def _on_both_axes(matrix: NDArray[np.floating]) -> NDArray[np.float32]:
    return np.kron(matrix, matrix).astype(np.float32)


# Cross-correlation is the transpose of multiplying polynomials: evaluate, multiply, interpolate.
_FROM_IMAGE = _on_both_axes(np.linalg.inv(_evaluation(TILE + 2)).T)
_FROM_KERNEL = _on_both_axes(_evaluation(3))
_TO_OUTPUT = _on_both_axes(_evaluation(TILE).T)


@partial(jax.jit, static_argnames="padding")
def winograd_convolve(
    x: Float[Array, "n height width inputs"],
    kernel: Float[Array, "3 3 inputs outputs"],
    padding: int,
) -> Array:
    """Convolves at stride 1, in float32: the change of basis magnifies rounding errors."""
    rows, height, width, inputs = x.shape
    height, width = height + 2 * padding - 2, width + 2 * padding - 2
    down, across = -(-height // TILE), -(-width // TILE)
    tiles = _overlapping_tiles(x.astype(jnp.float32), down, across, padding)

    tiles = jnp.dot(_FROM_IMAGE, tiles.reshape(36, -1)).reshape(36, -1, inputs)
    weights = jnp.dot(_FROM_KERNEL, kernel.reshape(9, -1)).reshape(36, inputs, -1)
    y = jnp.dot(_TO_OUTPUT, (tiles @ weights).reshape(36, -1))

    y = y.reshape(TILE, TILE, rows, down, across, -1).transpose(2, 3, 0, 4, 1, 5)
    return y.reshape(rows, down * TILE, across * TILE, -1)[:, :height, :width].astype(x.dtype)


def _overlapping_tiles(
    x: Array, down: int, across: int, padding: int
) -> Float[Array, "6 6 n down across channels"]:
    """Cuts 4×4 tiles, then extends each by two columns and two rows of its neighbours."""
    rows, height, width, channels = x.shape
    below, right = (down + 1) * TILE - height - padding, (across + 1) * TILE - width - padding
    x = jnp.pad(x, ((0, 0), (padding, below), (padding, right), (0, 0)))
    x = x.reshape(rows, down + 1, TILE, across + 1, TILE, channels).transpose(2, 4, 0, 1, 3, 5)
    x = jnp.concatenate([x[:, :, :, :, :-1], x[:, :2, :, :, 1:]], axis=1)
    return jnp.concatenate([x[:, :, :, :-1], x[:2, :, :, 1:]], axis=0)
