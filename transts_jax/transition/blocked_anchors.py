"""Percentile anchors from logits that are read block by block."""

from collections.abc import Callable, Iterable
from typing import Any

import jax
import numpy as np
from jaxtyping import Array
from numpy.typing import NDArray

from transts_jax.core.likelihood import logit_gaps
from transts_jax.transition.anchors import anchor_ranks, average_anchors
from transts_jax.transition.estimate import TransitionEstimate

Logits = NDArray[np.floating]
_ROW_BITS = 32
_LAST_ROW = 2**_ROW_BITS - 1


@jax.jit
def _softmax(logits: Array) -> Array:
    return jax.nn.softmax(logit_gaps(logits))


def _top_rows(blocks: Iterable[Logits], num_classes: int, depth: int) -> NDArray[np.int64]:
    """`anchors.top_rows`, holding a few times `depth` rows of each class at most.

    A row's key is its probability's bits, which sort as the number does, followed by a countdown
    that lets the first of tied rows win.
    """
    best = np.zeros((num_classes, 0), np.uint64)
    waiting: list[NDArray[np.uint64]] = []

    def merge() -> NDArray[np.uint64]:
        keys = np.hstack([best, *waiting])
        waiting.clear()
        keys.partition(-depth, axis=1)
        return keys[:, -depth:].copy()

    start = 0
    for block in blocks:
        keys = np.asarray(_softmax(block)).T.view(np.uint32).astype(np.uint64, order="C")
        keys <<= np.uint64(_ROW_BITS)
        keys |= np.uint64(_LAST_ROW) - np.arange(start, start + len(block), dtype=np.uint64)
        waiting.append(keys)
        start += len(block)
        if len(waiting) * len(block) >= depth:
            best = merge()
    countdown = np.sort(merge(), axis=1)[:, ::-1] & np.uint64(_LAST_ROW)
    return _LAST_ROW - countdown.astype(np.int64)


def anchors_from_blocks(
    read: Callable[[], Iterable[Logits]],
    logits_of: Callable[[NDArray[np.intp]], Logits],
    weights: NDArray[np.floating],
    percentile: Any,
    num_anchors: int,
) -> TransitionEstimate:
    """`anchor_estimate` in two passes.

    Args:
        read: Starts a pass over the blocks.
        logits_of: Returns the logits of the given rows.
        weights: A positive weight for each row.
    """
    counts = (np.bincount(block.argmax(axis=1), minlength=block.shape[1]) for block in read())
    predictions = np.asarray(sum(counts), np.int32)
    num_slots = min(num_anchors, len(weights))
    ranks, filled = map(np.asarray, _ranks(predictions, percentile, num_slots))
    top = _top_rows(read(), len(predictions), int(ranks.max()) + 1)
    anchors = np.take_along_axis(top, ranks, axis=1)
    logits = logits_of(anchors.ravel()).reshape(*anchors.shape, -1)
    return _average(logits, np.where(filled, weights[anchors], 0))


_ranks = jax.jit(anchor_ranks, static_argnums=2)


@jax.jit
def _average(anchor_logits: Array, anchor_weights: Array) -> TransitionEstimate:
    return average_anchors(_softmax(anchor_logits), anchor_weights)
