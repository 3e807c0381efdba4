"""Temperature scaling (Guo et al., 2017). Through a transition matrix, it is TransTS."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike

from transts_jax.calibrators.method import Fitted, Method, Params
from transts_jax.core.likelihood import LabelledRows, label_rows, mean_nll, nll_probe
from transts_jax.core.rows import AxisName, on_any_mesh
from transts_jax.core.softmax import apply_temperature
from transts_jax.core.temperature_search import (
    PAPER_BOUNDS,
    TemperatureFit,
    derivatives,
    grid_search,
    newton_by_probing,
)

_ROUGH_ROWS = 256
_SCORES_WORTH_A_ROUGH_FIT = 200_000


@functools.partial(jax.jit, static_argnames=("solver", "bounds", "axis_name"))
@on_any_mesh
def fit_temperature(
    logits: ArrayLike,
    labels: ArrayLike,
    transition: ArrayLike | None = None,
    *,
    weights: ArrayLike | None = None,
    solver: str = "newton",
    bounds: tuple[float, float] = PAPER_BOUNDS,
    axis_name: AxisName = None,
) -> TemperatureFit:
    """Finds the temperature that minimises `nll`.

    The temperature and the loss are differentiable in the logits, the matrix and the weights, by
    the implicit function theorem. On a bound, the temperature's derivative is 0.

    Args:
        logits: Held-out logits, shape (N, K).
        labels: Their observed classes, shape (N,).
        transition: Shape (K, K), with true classes in rows. None gives plain temperature scaling.
        weights: Shape (N,). A row of weight 0 is ignored.
        solver: "newton", or "grid" for the paper's search in steps of 0.1.
        bounds: The lowest and highest temperature.
        axis_name: Inside `shard_map` or `pmap`, the axis over which the rows are divided.

    Example:
        >>> import jax.numpy as jnp
        >>> logits = jnp.log(jnp.array([[9.0, 1.0]] * 4))  # 90% sure, and right 3 times in 4
        >>> round(float(fit_temperature(logits, jnp.array([0, 0, 0, 1])).temperature), 3)
        2.0
    """
    check_solver(solver)
    data = logits, labels, transition, weights
    rows = label_rows(*lax.stop_gradient(data))
    if solver == "grid":
        fit = grid_search(functools.partial(mean_nll, rows, axis_name=axis_name), bounds)
    else:
        convex = transition is None
        start = _rough_position(rows, bounds, axis_name) if convex else 0.0
        fit = newton_by_probing(nll_probe(rows, axis_name), bounds, convex=convex, start=start)
    temperature, value = _at_minimum(fit.temperature, fit.loss, fit.at_bound, data, axis_name)
    return fit._replace(temperature=temperature, loss=value)


def _rough_position(
    rows: LabelledRows, bounds: tuple[float, float], axis_name: AxisName
) -> Array | float:
    """The minimum of the first few rows, which spares a convex search most of its full passes."""
    if rows.gaps.size < _SCORES_WORTH_A_ROUGH_FIT or len(rows.gaps) < 8 * _ROUGH_ROWS:
        return 0.0
    head = jax.tree.map(lambda x: x[:_ROUGH_ROWS], rows)
    fit = newton_by_probing(nll_probe(head, axis_name), bounds, convex=True)
    return jnp.where(fit.converged & ~fit.at_bound, jnp.log(fit.temperature), 0)


def check_solver(solver: str) -> None:
    """Raises unless the solver is known."""
    if solver not in ("newton", "grid"):
        raise ValueError(f"Unknown solver {solver!r}. Choose from: newton, grid.")


@functools.partial(jax.custom_jvp, nondiff_argnums=(4,))
def _at_minimum(
    temperature: Array, loss: Array, at_bound: Array, data: tuple[Any, ...], axis_name: AxisName
) -> tuple[Array, Array]:
    """Ties a minimum to its data, at no cost unless it is differentiated."""
    return temperature, loss


@_at_minimum.defjvp
def _follow_minimum(axis_name: AxisName, inputs: Any, tangents: Any) -> Any:
    """The minimum moves so that the slope stays 0."""
    temperature, loss, at_bound, data = inputs
    temperature, loss = _at_minimum(temperature, loss, at_bound, data, axis_name)

    def local_shape(data: tuple[Any, ...]) -> tuple[Array, ...]:
        loss = functools.partial(mean_nll, label_rows(*data), axis_name=axis_name)
        return derivatives(loss, jnp.log(temperature), 2)

    (_, _, curvature), (loss_change, slope_change, _) = jax.jvp(
        local_shape, (data,), (tangents[3],)
    )
    free = ~at_bound & (curvature > 0)
    response = jnp.where(free, -temperature / jnp.where(free, curvature, 1), 0)
    return (temperature, loss), (response * slope_change, loss_change)


def starting_temperature(
    logits: Array, labels: Array, transition: Array | None, weights: Array | None
) -> Array:
    """Where a richer map starts its search, whatever the scale of the logits."""
    fit = fit_temperature(logits, labels, transition, weights=weights, bounds=(0.1, 1e6))
    return lax.stop_gradient(fit.temperature)


def as_fitted(fit: TemperatureFit) -> Fitted:
    """Separates the temperature from the solver's status."""
    diagnostics = fit._asdict()
    return Fitted({"temperature": diagnostics.pop("temperature")}, diagnostics)


def _fit(
    logits: Array,
    labels: Array,
    transition: Array | None = None,
    *,
    weights: Array | None = None,
    solver: str = "newton",
    bounds: tuple[float, float] = PAPER_BOUNDS,
) -> Fitted:
    return as_fitted(
        fit_temperature(logits, labels, transition, weights=weights, solver=solver, bounds=bounds)
    )


def apply_fitted_temperature(params: Params, logits: Array) -> Array:
    """The map of every method whose only parameter is a temperature."""
    return apply_temperature(logits, params["temperature"])


TEMPERATURE = Method(_fit, apply_fitted_temperature, keeps_top_class=True)
TRANSTS = Method(_fit, apply_fitted_temperature, default_estimator="anchor", keeps_top_class=True)
