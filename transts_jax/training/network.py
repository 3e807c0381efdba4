"""A model with its optimiser, and steps of gradient descent under the loop's `pmap`."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import optax
from jax import lax
from jaxtyping import Array

from transts_jax.models import Classifier, Outputs
from transts_jax.models.pretrained import load_pretrained
from transts_jax.training.devices import AXIS


class NetworkState(NamedTuple):
    """Everything about one network that training changes."""

    params: Any
    batch_stats: Any
    optimizer_state: Any


def whole_batch(local: Any) -> Any:
    """Joins the rows of all devices, for a loss or a selection that spans the batch."""
    return lax.all_gather(local, AXIS, tiled=True)


def own_rows(whole: Array) -> Array:
    """This device's share of the rows: the inverse of `whole_batch`."""
    size = len(whole) // lax.axis_size(AXIS)
    return lax.dynamic_slice_in_dim(whole, size * lax.axis_index(AXIS), size)


def start(
    optimizer: optax.GradientTransformation, params: Any, batch_stats: Any = None
) -> NetworkState:
    """Returns the state of any parameters before their first step."""
    return NetworkState(params, batch_stats or {}, jax.jit(optimizer.init)(params))


def apply_gradients(
    optimizer: optax.GradientTransformation, state: NetworkState, grads: Any, batch_stats: Any
) -> NetworkState:
    """Takes one step, given this device's gradient of a loss of the whole batch."""
    # Every device differentiates its own copy of the same loss, so the mean is the gradient.
    grads = lax.pmean(grads, AXIS)
    updates, optimizer_state = optimizer.update(grads, state.optimizer_state, state.params)
    return NetworkState(optax.apply_updates(state.params, updates), batch_stats, optimizer_state)


class Evaluated(NamedTuple):
    """A loss of the whole batch, new statistics for each state, and anything else to hand back."""

    loss: Array
    batch_stats: Sequence[Any]
    extra: Any = None


def descend(
    optimizers: Sequence[optax.GradientTransformation],
    states: Sequence[NetworkState],
    objective: Callable[..., Evaluated],
) -> tuple[tuple[NetworkState, ...], Evaluated]:
    """Takes one step for each state, on an objective that takes them all as its arguments."""

    def of_params(params: list[Any]) -> tuple[Array, Evaluated]:
        found = objective(*(x._replace(params=y) for x, y in zip(states, params, strict=True)))
        return found.loss, found

    grads, found = jax.grad(of_params, has_aux=True)([state.params for state in states])
    steps = zip(optimizers, states, grads, found.batch_stats, strict=True)
    return tuple(apply_gradients(*step) for step in steps), found


@dataclasses.dataclass(frozen=True)
class Network:
    """A model and its optimiser.

    Attributes:
        model: The architecture.
        optimizer: The update rule, with its schedule.
        pretrained: A safetensors file or a Hugging Face name to start from, or None.
        recipe: Builds the optimiser anew, given fields of `config.train` to change.
    """

    model: Classifier
    optimizer: optax.GradientTransformation
    pretrained: str | None = None
    recipe: Callable[..., optax.GradientTransformation] | None = None

    def retuned(self, **changes: Any) -> "Network":
        """The same network with a changed recipe, such as other `epochs`, if it has a recipe."""
        if self.recipe is None:
            return self
        recipe = functools.partial(self.recipe, **changes)
        return dataclasses.replace(self, optimizer=recipe(), recipe=recipe)

    def init(self, key: Array, images: Array) -> NetworkState:
        """Draws initial weights for images like these."""
        variables = _init(self.model, key, images)
        if self.pretrained is not None:
            variables = load_pretrained(variables, self.pretrained)
        return start(self.optimizer, variables["params"], variables.get("batch_stats"))

    def predict(self, state: NetworkState, images: Array) -> Outputs:
        """Runs the model in evaluation mode."""
        variables = {"params": state.params, "batch_stats": state.batch_stats}
        return self.model.apply(variables, images, train=False)  # type: ignore[return-value]

    def forward(self, state: NetworkState, images: Array, key: Array) -> tuple[Outputs, Any]:
        """Runs the model in training mode on this device's images.

        Returns the outputs for the whole batch, and new statistics. `key` is for dropout, and the
        same on every device.
        """
        outputs, changed = self.model.apply(
            {"params": state.params, "batch_stats": state.batch_stats},
            images,
            train=True,
            rngs={"dropout": key},
            mutable="batch_stats",
        )
        return whole_batch(outputs), changed.get("batch_stats", {})

    def update(
        self, state: NetworkState, images: Array, key: Array, loss: Callable[[Array], Array]
    ) -> tuple[NetworkState, Array, Array]:
        """Takes one step on a function of the whole batch's logits.

        Returns the new state, the loss and those logits.
        """

        def objective(state: NetworkState) -> Evaluated:
            outputs, batch_stats = self.forward(state, images, key)
            return Evaluated(loss(outputs.logits), [batch_stats], outputs.logits)

        (state,), found = descend([self.optimizer], [state], objective)
        return state, found.loss, found.extra


@functools.partial(jax.jit, static_argnums=0)
def _init(model: Classifier, key: Array, images: Array) -> Any:
    return model.init(key, images, train=False)
