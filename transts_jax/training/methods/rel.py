"""Robust early-learning (Xia et al., 2021): only the weights that matter most get a gradient."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import lax
from jaxtyping import Array

from transts_jax.training.methods.noise_rate import NeedsNoiseRate
from transts_jax.training.methods.standard import Standard, StandardState
from transts_jax.training.trainer import Batch


def kth_largest(values: Array, count: int) -> Array:
    """For values of at least 0. It settles one bit at a time, which is far faster than a sort."""
    bits = lax.bitcast_convert_type(values, jnp.int32)

    def settle(place: Array, found: Array) -> Array:
        trial = found | (1 << (30 - place))
        return jnp.where(jnp.sum(bits >= trial) >= count, trial, found)

    return lax.bitcast_convert_type(lax.fori_loop(0, 31, settle, jnp.int32(0)), jnp.float32)


def critical_gradients(grads: Any, params: Any, kept_share: float) -> Any:
    """Keeps that share of all kernel entries, by |gradient · weight|, and scales them by it."""
    sizes = jax.tree.map(lambda grad, weight: jnp.abs(grad * weight), grads, params)
    kernels = [x.ravel() for path, x in jax.tree.leaves_with_path(sizes) if _is_kernel(path)]
    scores = jnp.concatenate(kernels)
    threshold = kth_largest(scores, max(int(kept_share * len(scores)), 1))

    def masked(path: Any, grad: Array, size: Array) -> Array:
        return kept_share * grad * (size >= threshold) if _is_kernel(path) else grad

    return jax.tree.map_with_path(masked, grads, sizes)


def _is_kernel(path: Any) -> bool:
    return path[-1].key == "kernel"


@dataclasses.dataclass(frozen=True, eq=False)
class REL(NeedsNoiseRate, Standard):
    """The other weights only decay. It keeps the best epoch."""

    @property
    def keeps_best_epoch(self) -> bool:
        return True

    def step(
        self, state: StandardState, batch: Batch, key: Array
    ) -> tuple[StandardState, dict[str, Array]]:
        optimizer = self.network.optimizer

        def update(grads: Any, optimizer_state: Any, params: Any) -> Any:
            masked = critical_gradients(grads, params, 1 - self.rate)
            return optimizer.update(masked, optimizer_state, params)

        masking = optax.GradientTransformation(optimizer.init, update)
        network = dataclasses.replace(self.network, optimizer=masking)
        return Standard(network, self.loss).step(state, batch, key)
