"""Calibration errors that need no bins: the Kolmogorov-Smirnov error, and SmoothECE."""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Int

from transts_jax.core.rows import blank_masked
from transts_jax.metrics.sums import Rows, Sums, largest_gap, relative, weighted_residuals


def cumulative_sums(
    order: Int[Array, " n"], confidence: Rows, correct: Rows, weights: Rows
) -> Sums:
    """Sums the residuals up to each distinct confidence. `order` sorts the confidences."""
    running = jnp.cumsum(weighted_residuals(confidence, correct, weights)[order])
    # Partway through a run of equal confidences the sum depends on the order of the rows.
    ends_run = jnp.diff(confidence[order], append=jnp.inf) != 0
    return Sums(jnp.where(ends_run, running, 0), weights.sum())


def ks(confidence: Rows, correct: Rows, weights: Rows) -> Array:
    """The largest gap between cumulative confidence and accuracy (Gupta et al., 2021)."""
    order = jnp.argsort(confidence)
    return largest_gap(cumulative_sums(order, confidence, correct, relative(weights)))


_GRID_STEPS = 2048
# Two grid steps: a narrower kernel would resolve the grid rather than the data.
_LOWEST_BANDWIDTH = 1e-3
_BISECTIONS = 20
_BLOCK_ROWS = 1024


def grid_sums(confidence: Rows, correct: Rows, weights: Rows) -> Sums:
    """Shares each residual between the two nearest points of an even grid on [0, 1]."""
    position = jnp.clip(blank_masked(confidence, weights), 0, 1) * _GRID_STEPS
    left = jnp.minimum(jnp.floor(position), _GRID_STEPS - 1)
    residuals = weighted_residuals(confidence, correct, weights)
    to_right = residuals * (position - left)
    # A scatter adds one row at a time and would lose digits, so each block has its own grid.
    block, point = jnp.arange(len(weights)) // _BLOCK_ROWS, left.astype(jnp.int32)
    grids = jnp.zeros((-(-len(weights) // _BLOCK_ROWS), _GRID_STEPS + 1), jnp.float32)
    grids = grids.at[block, point].add(residuals - to_right).at[block, point + 1].add(to_right)
    return Sums(grids.sum(axis=0), weights.sum())


def smoothed_gap(sums: Sums) -> Array:
    """Returns the smoothed error at the bandwidth that equals it."""
    # Reflecting the kernel at 0 and 1 is smoothing on a circle made of the grid and its mirror
    # image, which is a product in frequency. Each end is its own image, so it counts twice.
    grid = sums.total / sums.mass
    spectrum = jnp.fft.rfft(
        jnp.concatenate([2 * grid[:1], grid[1:-1], 2 * grid[-1:], grid[-2:0:-1]])
    )
    frequencies = jnp.pi * jnp.arange(_GRID_STEPS + 1, dtype=jnp.float32)

    def halve(bracket: tuple[Array, Array], _: None) -> tuple[tuple[Array, Array], Array]:
        low, high = bracket
        bandwidth = (low + high) / 2
        kernel = jnp.exp(-jnp.square(frequencies * bandwidth) / 2).astype(spectrum.dtype)
        error = jnp.abs(jnp.fft.irfft(spectrum * kernel)).sum() / 2
        widen = error > bandwidth
        return (jnp.where(widen, bandwidth, low), jnp.where(widen, high, bandwidth)), error

    start = jnp.full_like(sums.mass, _LOWEST_BANDWIDTH), jnp.ones_like(sums.mass)
    return lax.scan(halve, start, length=_BISECTIONS)[1][-1]


def smooth_ece(confidence: Rows, correct: Rows, weights: Rows) -> Array:
    """SmoothECE (Błasiok and Nakkiran, 2024), with a bandwidth of at least 0.001."""
    return smoothed_gap(grid_sums(confidence, correct, relative(weights)))
