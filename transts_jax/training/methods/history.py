"""Each training row's predictions over the last few epochs, for the methods that relabel."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

History = Float[Array, "epochs rows classes"]


def empty_history(num_epochs: int, num_rows: int, num_classes: int) -> History:
    """Zeros, which stand for no record."""
    return jnp.zeros((max(num_epochs, 1), num_rows, num_classes), jnp.float32)


def record(history: History, epoch: Array, rows: Array, logits: Array) -> History:
    """Overwrites the oldest record of these rows."""
    return history.at[epoch % len(history), rows].set(jax.nn.softmax(logits))


@jax.jit
def mean_prediction(history: History, fallback: Array) -> Float[Array, "rows classes"]:
    """The mean of the records. A row that every batch has missed gets `fallback`."""
    totals = history.sum(axis=0)
    counts = totals.sum(axis=1, keepdims=True)
    return jnp.where(counts > 0, totals / counts, fallback)
