"""A model with its optimiser: what a training method updates."""

import dataclasses
from collections.abc import Callable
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


@dataclasses.dataclass(frozen=True)
class Network:
    """A model and its optimiser. Its steps must run under the loop's `pmap`.

    Attributes:
        model: The architecture.
        optimizer: The update rule, with its schedule.
        pretrained: A safetensors file or a Hugging Face name to start from, or None.
    """

    model: Classifier
    optimizer: optax.GradientTransformation
    pretrained: str | None = None

    def init(self, key: Array, images: Array) -> NetworkState:
        """Draws initial weights for images like these."""
        variables = jax.jit(self.model.init, static_argnames="train")(key, images, train=False)
        if self.pretrained is not None:
            variables = load_pretrained(variables, self.pretrained)
        params, batch_stats = variables["params"], variables.get("batch_stats", {})
        return NetworkState(params, batch_stats, jax.jit(self.optimizer.init)(params))

    def predict(self, state: NetworkState, images: Array) -> Outputs:
        """Runs the model in evaluation mode."""
        variables = {"params": state.params, "batch_stats": state.batch_stats}
        return self.model.apply(variables, images, train=False)  # type: ignore[return-value]

    def forward(self, state: NetworkState, images: Array, key: Array) -> tuple[Outputs, Any]:
        """Runs the model in training mode on this device's images, and returns new statistics too.

        `key` is for dropout, and the same on every device.
        """
        outputs, changed = self.model.apply(
            {"params": state.params, "batch_stats": state.batch_stats},
            images,
            train=True,
            rngs={"dropout": key},
            mutable="batch_stats",
        )
        return outputs, changed.get("batch_stats", {})

    def descend(
        self, state: NetworkState, objective: Callable[[NetworkState], tuple[Array, Any]]
    ) -> tuple[NetworkState, Array]:
        """Takes one step, and returns the new state and the loss.

        `objective` returns the loss of the whole batch, and the statistics from `forward`.
        """

        def of_params(params: Any) -> tuple[Array, Any]:
            return objective(state._replace(params=params))

        (value, batch_stats), grads = jax.value_and_grad(of_params, has_aux=True)(state.params)
        # Every device differentiates its own copy of the same loss, so the mean is the gradient.
        grads = lax.pmean(grads, AXIS)
        updates, optimizer_state = self.optimizer.update(grads, state.optimizer_state, state.params)
        params = optax.apply_updates(state.params, updates)
        return NetworkState(params, batch_stats, optimizer_state), value

    def update(
        self, state: NetworkState, images: Array, key: Array, loss: Callable[[Array], Array]
    ) -> tuple[NetworkState, Array]:
        """`descend` for a loss that is a function of the logits of the whole batch."""

        def objective(state: NetworkState) -> tuple[Array, Any]:
            outputs, batch_stats = self.forward(state, images, key)
            return loss(whole_batch(outputs.logits)), batch_stats

        return self.descend(state, objective)
