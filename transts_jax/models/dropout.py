"""Dropout whose masks do not depend on the number of devices."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array


class Dropout(nn.Module):
    """Drops entries of the last axis: units of a dense layer, or whole channels of an image.

    Every device must get the same "dropout" key. A row's mask follows from that key and the
    row's place in the whole batch, in which the devices' rows follow one another.
    """

    rate: float
    axis_name: str | None = None

    def __call__(self, x: Array, *, train: bool) -> Array:
        if not train:
            return x
        key = self.make_rng("dropout")
        first_row = 0 if self.axis_name is None else lax.axis_index(self.axis_name) * len(x)
        shape = (*[1] * (x.ndim - 2), x.shape[-1])

        def draw(row: Array) -> Array:
            return jax.random.bernoulli(jax.random.fold_in(key, row), 1 - self.rate, shape)

        return jnp.where(jax.vmap(draw)(first_row + jnp.arange(len(x))), x / (1 - self.rate), 0)
