"""Minimising a loss over many parameters, in one compiled loop that stops on a tolerance."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import lax
from jaxtyping import Array

_GRADIENT_TOLERANCE = 3e-4
_ADAM_STEPS_PER_CHECK = 50


class Descent(NamedTuple):
    """A minimiser, with the solver's status."""

    params: Any
    loss: Array
    converged: Array
    num_steps: Array

    @property
    def status(self) -> dict[str, Array]:
        return {"loss": self.loss, "converged": self.converged, "num_steps": self.num_steps}


def lbfgs(loss: Callable[[Any], Array], start: Any, max_steps: int) -> Descent:
    """Minimises a smooth loss whose parameters are scaled to a curvature near 1.

    At that scale, the tolerance on the gradient leaves about 1e-7 of the loss to gain, which is
    all that float32 can resolve.
    """
    solver = optax.lbfgs()
    value_and_grad = optax.value_and_grad_from_state(loss)

    def step(carry: tuple[Any, Any, Array]) -> tuple[Any, Any, Array]:
        params, state, num_idle = carry
        value, grad = value_and_grad(params, state=state)
        updates, state = solver.update(grad, state, params, value=value, grad=grad, value_fn=loss)
        gained = optax.tree.get(state, "value") < value
        return optax.apply_updates(params, updates), state, jnp.where(gained, 0, num_idle + 1)

    def slope(state: Any) -> Array:
        return optax.tree.norm(optax.tree.get(state, "grad"))

    def unfinished(carry: tuple[Any, Any, Array]) -> Array:
        _, state, num_idle = carry
        count = optax.tree.get(state, "count")
        sloping = (slope(state) > _GRADIENT_TOLERANCE) & (num_idle < 3) & (count < max_steps)
        return (count == 0) | sloping

    first = solver.init(start)
    params, state, num_idle = lax.while_loop(unfinished, step, (start, first, jnp.int32(0)))
    value = optax.tree.get(state, "value")
    # Steps that gain nothing have met rounding error, which a small slope confirms.
    limit = jnp.where(num_idle < 3, 1, 30) * _GRADIENT_TOLERANCE
    converged = (slope(state) <= limit) & jnp.isfinite(value)
    return Descent(params, value, converged, optax.tree.get(state, "count"))


def adam(
    loss: Callable[[Any], Array], start: Any, *, rate: float, tolerance: float, max_steps: int
) -> Descent:
    """Minimises a loss with kinks, and returns the best point seen.

    It stops when 50 steps in a row gain less than `tolerance` between them.
    """
    solver = optax.adam(rate)

    def step(_: int, carry: tuple[Any, Any, Descent]) -> tuple[Any, Any, Descent]:
        params, state, best = carry
        value, grad = jax.value_and_grad(loss)(params)
        best = optax.tree.where(value < best.loss, best._replace(params=params, loss=value), best)
        updates, state = solver.update(grad, state)
        return optax.apply_updates(params, updates), state, best

    def stretch(carry: tuple[Any, Any, Descent]) -> tuple[Any, Any, Descent]:
        params, state, best = lax.fori_loop(0, _ADAM_STEPS_PER_CHECK, step, carry)
        converged = carry[2].loss - best.loss < tolerance
        num_steps = best.num_steps + _ADAM_STEPS_PER_CHECK
        return params, state, best._replace(converged=converged, num_steps=num_steps)

    def unfinished(carry: tuple[Any, Any, Descent]) -> Array:
        return ~carry[2].converged & (carry[2].num_steps < max_steps)

    nothing = Descent(start, jnp.float32(jnp.inf), jnp.bool_(False), jnp.int32(0))
    return lax.while_loop(unfinished, stretch, (start, solver.init(start), nothing))[2]
