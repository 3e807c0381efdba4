"""Minimising a loss over the temperature: on a grid, by Newton steps, or by shrinking scans."""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int
from numpy.typing import NDArray

# A loss as a function of the inverse temperature.
Loss = Callable[[Array], Array]
# From one position or a vector of them, and an order, to a loss's `derivatives` there.
Probe = Callable[[Array, int], tuple[Array, ...]]

PAPER_BOUNDS = (0.1, 100.0)
_GRID_STEP = 0.1
# The grid is vmapped this many temperatures at a time, which bounds its memory.
_GRID_CHUNK = 4
_SCAN_POINTS_PER_DECADE = 4
_MAX_BASINS = 3
_MAX_STEPS = 50
_TOLERANCE = 1e-4


class TemperatureFit(NamedTuple):
    """A fitted temperature with the solver's status, as data that survives `vmap`.

    Attributes:
        temperature: The minimiser.
        loss: The loss there.
        converged: Whether the solver met its tolerance, with a finite loss.
        at_bound: Whether the temperature is an end of the searched range.
        num_steps: Newton steps taken, or the number of points tried.
    """

    temperature: Float[Array, ""]
    loss: Float[Array, ""]
    converged: Bool[Array, ""]
    at_bound: Bool[Array, ""]
    num_steps: Int[Array, ""]


def paper_grid(bounds: tuple[float, float]) -> NDArray[np.float32]:
    """Returns the temperatures from the lower bound up, in steps of 0.1."""
    count = math.floor((bounds[1] - bounds[0]) / _GRID_STEP + 1e-6) + 1
    return (bounds[0] + _GRID_STEP * np.arange(count)).astype(np.float32)


def best_on_grid(losses: Array, bounds: tuple[float, float]) -> TemperatureFit:
    """Picks the first minimum, given the loss at each point of `paper_grid`."""
    grid, best = jnp.asarray(paper_grid(bounds)), jnp.argmin(losses)
    at_bound = (best == 0) | (best == len(grid) - 1)
    converged = jnp.isfinite(losses[best])
    return TemperatureFit(grid[best], losses[best], converged, at_bound, jnp.int32(len(grid)))


def grid_search(loss: Loss, bounds: tuple[float, float]) -> TemperatureFit:
    """Tries every temperature of `paper_grid`."""
    return best_on_grid(lax.map(loss, 1 / paper_grid(bounds), batch_size=_GRID_CHUNK), bounds)


def derivatives(loss: Loss, position: Array, order: int) -> tuple[Array, ...]:
    """Returns the loss and its derivatives up to `order`, in the log of the temperature."""
    if order == 0:
        return (loss(jnp.exp(-position)),)
    lower = functools.partial(derivatives, loss, order=order - 1)
    values, slopes = jax.jvp(lower, (position,), (jnp.ones_like(position),))
    return (*values, slopes[-1])


class _Point(NamedTuple):
    """Where Newton's method stands. Positions are logs of the temperature."""

    position: Array
    low: Array
    high: Array
    last_move: Array
    earlier_move: Array
    error: Array
    loss: Array
    num_steps: Array


def newton_search(loss: Loss, bounds: tuple[float, float], *, convex: bool) -> TemperatureFit:
    """Finds the minimum by safeguarded Newton steps in the log of the temperature.

    Args:
        loss: A twice differentiable function of the inverse temperature.
        bounds: The range of temperatures.
        convex: Whether the loss is known to have one basin. If not, a coarse scan finds the
            basins first, and the deepest few are each refined.
    """

    def probe(positions: Array, order: int) -> tuple[Array, ...]:
        at = functools.partial(derivatives, loss, order=order)
        return lax.map(at, positions) if positions.ndim else at(positions)

    return newton_by_probing(probe, bounds, convex=convex)


def newton_by_probing(
    probe: Probe,
    bounds: tuple[float, float],
    *,
    convex: bool,
    start: Array | float = 0.0,
    zero: Array | None = None,
) -> TemperatureFit:
    """`newton_search`, for a loss whose derivatives are computed elsewhere.

    `start` is the position from which a convex loss is descended.

    Inside `shard_map`, a loop's first state must vary over the same devices as the loss. `zero` is
    such a 0; by default the probe is traced for it.
    """
    zero = jnp.zeros_like(probe(jnp.float32(0), 0)[0]) if zero is None else zero
    ends = jnp.log(jnp.asarray(bounds, jnp.float32))
    blank = _Point._make([zero] * 7 + [zero.astype(jnp.int32)])

    def refine(start: Array, low: Array, high: Array) -> _Point:
        width = ends[1] - ends[0] + 1
        first = _Point(start, low, high, width, width, width, jnp.float32(jnp.inf), jnp.int32(0))
        return _descend(probe, jax.tree.map(jnp.add, blank, first), ends)

    if convex:
        # The bracket overhangs the range, so that a step can land on a bound.
        point = refine(jnp.clip(start, *ends), ends[0] - 1, ends[1] + 1)
    else:
        point = _refine_basins(refine, *_scan(probe, bounds), blank)

    settled = point.error <= _TOLERANCE
    return _result(point.position, point.loss, settled, point.num_steps, bounds)


def _descend(probe: Probe, first: _Point, ends: Array) -> _Point:
    """Takes Newton steps inside a shrinking bracket, and bisects when they leave it or stall."""

    def step(point: _Point) -> _Point:
        position = point.position
        loss, slope, curvature = probe(position, 2)
        # Flat ground is a saturated softmax, where the exact loss still falls as it sharpens.
        low = jnp.where(slope >= 0, point.low, position)
        high = jnp.where(slope >= 0, position, point.high)
        newton = position - slope / curvature
        inside = (curvature > 0) & (newton >= low) & (newton <= high)
        quick = jnp.abs(newton - position) <= point.earlier_move / 2
        target = jnp.clip(jnp.where(inside & quick, newton, (low + high) / 2), *ends)
        move = jnp.abs(target - position)
        # A Newton step squares the error, so a short one needs no further pass to confirm it.
        error = jnp.where(target == newton, jnp.minimum(move, 10 * move**2), move)
        loss += slope * (target - position) / 2
        return _Point(target, low, high, move, point.last_move, error, loss, point.num_steps + 1)

    def unfinished(point: _Point) -> Array:
        return (point.error > _TOLERANCE) & (point.num_steps < _MAX_STEPS)

    return lax.while_loop(unfinished, step, first)


def _scan(probe: Probe, bounds: tuple[float, float]) -> tuple[Array, Array]:
    """Returns (start, low, high) for each cell of a coarse scan, and the depth of its basin.

    A cell holds a basin if the slope turns upward across it; the others have infinite depth.
    Each end of the range is a cell of no width.
    """
    count = max(2, math.ceil(_SCAN_POINTS_PER_DECADE * math.log10(bounds[1] / bounds[0]))) + 1
    positions = jnp.asarray(np.log(np.geomspace(*bounds, count)), jnp.float32)
    losses, slopes = probe(positions, 1)
    positions, losses = jnp.pad(positions, 1, "edge"), jnp.pad(losses, 1, "edge")
    slopes = jnp.pad(slopes, 1, constant_values=(-1.0, 1.0))

    low, high = positions[:-1], positions[1:]
    is_basin = (slopes[:-1] < 0) & (slopes[1:] >= 0)
    start = low + (high - low) * jnp.where(is_basin, slopes[:-1] / (slopes[:-1] - slopes[1:]), 0)
    depths = jnp.where(is_basin, jnp.minimum(losses[:-1], losses[1:]), jnp.inf)
    return jnp.stack([start, low, high], axis=1), depths


def _refine_basins(
    refine: Callable[..., _Point], cells: Array, depths: Array, blank: _Point
) -> _Point:
    """Refines the deepest basins in turn, usually just one, and returns the best result."""
    order = jnp.argsort(depths)

    def refine_next(state: tuple[Array, _Point]) -> tuple[Array, _Point]:
        rank, best = state
        point = refine(*cells[order[rank]])
        better = (rank == 0) | (point.loss < best.loss)
        chosen = jax.tree.map(lambda new, old: jnp.where(better, new, old), point, best)
        return rank + 1, chosen._replace(num_steps=point.num_steps + best.num_steps)

    def basin_left(state: tuple[Array, _Point]) -> Array:
        rank, _ = state
        return (rank == 0) | ((rank < _MAX_BASINS) & jnp.isfinite(depths[order[rank]]))

    return lax.while_loop(basin_left, refine_next, (blank.num_steps, blank))[1]


def shrinking_search(loss: Loss, bounds: tuple[float, float]) -> TemperatureFit:
    """Minimises a loss with kinks: a scan, then ever finer ones about the best point so far."""
    ends = jnp.log(jnp.asarray(bounds, jnp.float32))

    def best_of(positions: Array) -> tuple[Array, Array]:
        positions = jnp.clip(positions, *ends)
        losses = lax.map(lambda position: loss(jnp.exp(-position)), positions)
        return positions[jnp.argmin(losses)], losses.min()

    count = 3 * math.ceil(_SCAN_POINTS_PER_DECADE * math.log10(bounds[1] / bounds[0])) + 1
    spacing = math.log(bounds[1] / bounds[0]) / (count - 1)
    num_rounds = max(1, math.ceil(math.log(spacing / _TOLERANCE, 3)))
    offsets = spacing * np.outer(3.0 ** -np.arange(1, num_rounds + 1), np.arange(-2, 3))
    (position, value), _ = lax.scan(
        lambda best, offset: (best_of(best[0] + offset), None),
        best_of(jnp.linspace(ends[0], ends[1], count)),
        jnp.asarray(offsets, jnp.float32),
    )
    return _result(position, value, True, jnp.int32(count + offsets.size), bounds)


def _result(
    position: Array,
    loss: Array,
    settled: Array | bool,
    num_steps: Array,
    bounds: tuple[float, float],
) -> TemperatureFit:
    at_low = position <= math.log(bounds[0]) + 2e-6
    at_high = position >= math.log(bounds[1]) - 2e-6
    temperature = jnp.select([at_low, at_high], list(bounds), jnp.exp(position))
    converged = settled & jnp.isfinite(loss)
    return TemperatureFit(temperature, loss, converged, at_low | at_high, num_steps)
