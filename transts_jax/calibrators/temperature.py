"""Temperature scaling (Guo et al., 2017). Through a transition matrix, it is TransTS."""

import functools

import jax
from jaxtyping import Array, ArrayLike

from transts_jax.calibrators.method import Fitted, Method, Params
from transts_jax.core.likelihood import label_rows, mean_nll
from transts_jax.core.softmax import apply_temperature
from transts_jax.core.temperature_search import (
    PAPER_BOUNDS,
    TemperatureFit,
    grid_search,
    newton_search,
)


@functools.partial(jax.jit, static_argnames=("solver", "bounds"))
def fit_temperature(
    logits: ArrayLike,
    labels: ArrayLike,
    transition: ArrayLike | None = None,
    *,
    weights: ArrayLike | None = None,
    solver: str = "newton",
    bounds: tuple[float, float] = PAPER_BOUNDS,
) -> TemperatureFit:
    """Finds the temperature that minimises `nll`.

    Args:
        logits: Held-out logits, shape (N, K).
        labels: Their observed classes, shape (N,).
        transition: Shape (K, K), with true classes in rows. None gives plain temperature scaling.
        weights: Shape (N,). A row of weight 0 is ignored.
        solver: "newton", or "grid" for the paper's search in steps of 0.1.
        bounds: The lowest and highest temperature.

    Example:
        >>> import jax.numpy as jnp
        >>> logits = jnp.log(jnp.array([[9.0, 1.0]] * 4))  # 90% sure, and right 3 times in 4
        >>> round(float(fit_temperature(logits, jnp.array([0, 0, 0, 1])).temperature), 3)
        2.0
    """
    loss = functools.partial(mean_nll, label_rows(logits, labels, transition, weights))
    if solver == "grid":
        return grid_search(loss, bounds)
    if solver == "newton":
        return newton_search(loss, bounds, convex=transition is None)
    raise ValueError(f"Unknown solver {solver!r}. Choose from: newton, grid.")


def starting_temperature(
    logits: Array, labels: Array, transition: Array | None, weights: Array | None
) -> Array:
    """Where a richer map starts its search, whatever the scale of the logits."""
    fit = fit_temperature(logits, labels, transition, weights=weights, bounds=(0.1, 1e6))
    return fit.temperature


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
