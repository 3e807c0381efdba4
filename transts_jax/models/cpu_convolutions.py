"""Convolutions as matrix products, for a CPU, where XLA's kernels for their gradients are slow.

They change only speed and rounding: `layers.convolve` is complete without them. Each is made of
ordinary JAX operations, so derivatives of any order come by themselves.
`benchmarks/training_cpu.py` measures the gain.
"""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float
from numpy.typing import NDArray

# With fewer channels, rearranging the images for a matrix product costs more than it saves.
_WIDE = 64
_TILE = 4


def replacement(x: Array, kernel: Array, stride: int, padding: int) -> Callable[..., Array] | None:
    """Returns a faster function of the same arguments, if there is one for these shapes."""
    size, _, inputs, outputs = kernel.shape
    wide = size == 3 and outputs >= _WIDE
    if size == 1 or (wide and stride > 1):
        return _convolve_windows
    if wide and inputs >= _WIDE and min(x.shape[1:3]) >= _TILE:
        return _convolve_winograd
    return None


@partial(jax.jit, static_argnames=("stride", "padding"))
def _convolve_windows(x: Array, kernel: Array, stride: int, padding: int) -> Array:
    """Copies each window into a row, and multiplies the rows by the kernel."""
    size, _, inputs, outputs = kernel.shape
    rows, height, width, _ = x.shape
    down, across = ((side + 2 * padding - size) // stride + 1 for side in (height, width))
    # The stride gets axes of its own, because the gradient of a strided slice is slow.
    reach = (size - 1) // stride
    below = (down + reach) * stride - height - padding
    right = (across + reach) * stride - width - padding
    edges = [(0, 0, 0), (padding, below, 0), (padding, right, 0), (0, 0, 0)]
    x = lax.pad(x, jnp.zeros((), x.dtype), edges)
    x = x.reshape(rows, down + reach, stride, across + reach, stride, inputs)
    offsets = [divmod(offset, stride) for offset in range(size)]
    taps = [x[:, i : i + down, a, j : j + across, b] for i, a in offsets for j, b in offsets]
    windows = jnp.stack(taps, axis=3).reshape(-1, size * size * inputs)
    return (windows @ kernel.reshape(-1, outputs)).reshape(rows, down, across, outputs)


# With these points Winograd's relative error is about 1e-6, close to that of the direct sum.
_POINTS = np.array([0, 2 / 3, -2 / 3, 3 / 2, -3 / 2])


def _evaluation(num_coefficients: int) -> NDArray[np.floating]:
    """The matrix that evaluates a polynomial at each of the points and at infinity."""
    finite = np.vander(_POINTS, num_coefficients, increasing=True)
    return np.vstack([finite, np.eye(num_coefficients)[-1]])


def _on_both_axes(matrix: NDArray[np.floating]) -> NDArray[np.float32]:
    return np.kron(matrix, matrix).astype(np.float32)


# Cross-correlation is the transpose of multiplying polynomials: evaluate, multiply, interpolate.
_FROM_IMAGE = _on_both_axes(np.linalg.inv(_evaluation(_TILE + 2)).T)
_FROM_KERNEL = _on_both_axes(_evaluation(3))
_TO_OUTPUT = _on_both_axes(_evaluation(_TILE).T)


@partial(jax.jit, static_argnames=("stride", "padding"))
def _convolve_winograd(
    x: Float[Array, "n height width inputs"],
    kernel: Float[Array, "3 3 inputs outputs"],
    stride: int,
    padding: int,
) -> Array:
    """A 3×3 convolution at stride 1, by Winograd's F(4×4, 3×3) (Lavin and Gray, 2016).

    A 4×4 tile of the output depends on a 6×6 tile of the input. In the right basis that takes 36
    products for each pair of channels, where the direct sum takes 144. It computes in float32,
    because the change of basis magnifies rounding errors.
    """
    rows, height, width, inputs = x.shape
    height, width = height + 2 * padding - 2, width + 2 * padding - 2
    down, across = -(-height // _TILE), -(-width // _TILE)
    tiles = _overlapping_tiles(x.astype(jnp.float32), down, across, padding)

    tiles = jnp.dot(_FROM_IMAGE, tiles.reshape(36, -1)).reshape(36, -1, inputs)
    weights = jnp.dot(_FROM_KERNEL, kernel.reshape(9, -1)).reshape(36, inputs, -1)
    y = jnp.dot(_TO_OUTPUT, (tiles @ weights).reshape(36, -1))

    y = y.reshape(_TILE, _TILE, rows, down, across, -1).transpose(2, 3, 0, 4, 1, 5)
    return y.reshape(rows, down * _TILE, across * _TILE, -1)[:, :height, :width].astype(x.dtype)


def _overlapping_tiles(
    x: Array, down: int, across: int, padding: int
) -> Float[Array, "6 6 n down across channels"]:
    """Cuts 4×4 tiles, then extends each by two columns and two rows of its neighbours."""
    rows, height, width, channels = x.shape
    below, right = (down + 1) * _TILE - height - padding, (across + 1) * _TILE - width - padding
    x = jnp.pad(x, ((0, 0), (padding, below), (padding, right), (0, 0)))
    x = x.reshape(rows, down + 1, _TILE, across + 1, _TILE, channels).transpose(2, 4, 0, 1, 3, 5)
    x = jnp.concatenate([x[:, :, :, :, :-1], x[:, :2, :, :, 1:]], axis=1)
    return jnp.concatenate([x[:, :, :, :-1], x[:2, :, :, 1:]], axis=0)
