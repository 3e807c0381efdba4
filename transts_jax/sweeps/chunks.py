"""Batching as many settings as a memory budget allows."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

MEMORY_BUDGET = 2**28
# How many float32 arrays the size of the logits one setting holds at its peak.
_COPIES_TO_FIT = {"newton": 10, "grid": 16}
_COPIES_TO_SCORE = 8


def setting_bytes(
    val_rows: int, test_rows: int, num_classes: int, num_slots: int, solver: str
) -> int:
    """Estimates the working memory of one setting, which gathers `num_slots` anchors per class."""
    rows = _COPIES_TO_FIT[solver] * val_rows + _COPIES_TO_SCORE * test_rows
    return 4 * num_classes * (rows + (num_slots + 4) * num_classes)


def chunk_size(count: int, bytes_each: int, memory_budget: int) -> int:
    """Returns how many of `count` items to batch: at least one, and evenly, to pad little."""
    most = max(1, memory_budget // bytes_each)
    return math.ceil(count / math.ceil(count / most))


def map_in_chunks(function: Callable[[Any], Any], items: Any, size: int) -> Any:
    """Maps over the first axis of a pytree, `size` items at a time."""
    if size == 1:
        return lax.map(function, items)
    count = len(jax.tree.leaves(items)[0])
    # A shorter last chunk would compile the body again, so the last item fills it up.
    padded = jnp.minimum(jnp.arange(count + -count % size), count - 1)
    results = lax.map(function, jax.tree.map(lambda x: x[padded], items), batch_size=size)
    return jax.tree.map(lambda x: x[:count], results)
