"""The vote of a row's neighbours. It reads predictions and no labels."""

from typing import NamedTuple

import numpy as np

from transts_jax.core.neighbours import nearest_among
from transts_jax.scores.blocks import rows_per_block
from transts_jax.scores.checks import Floats, Ints

_PUBLISHED_BATCH, _PUBLISHED_NEIGHBOURS = 128, 10
_BROAD_VOTERS, _BROAD_NEIGHBOURS = 20_000, 50
# With few rows, a neighbourhood must still fit well inside one class.
_LARGEST_SHARE_OF_CLASS = 0.25


class Voters(NamedTuple):
    """Training rows that vote for their predicted class.

    Attributes:
        by_cosine: Whether embeddings are compared by angle and vote equally, or compared by
            Euclidean distance and vote by its inverse.
    """

    embeddings: Floats
    classes: Ints
    num_classes: int
    num_neighbours: int
    by_cosine: bool

    def vote(self, embeddings: Floats) -> Floats:
        """Returns each class's share of the vote for each row, with shape (N, K)."""
        prepare = _unit_length if self.by_cosine else np.asarray
        voters, count = prepare(self.embeddings), min(self.num_neighbours, len(self.classes))
        shares = np.zeros((len(embeddings), self.num_classes), np.float32)
        height = min(rows_per_block(max(embeddings.shape[1], count)), len(embeddings))
        for start in range(0, len(embeddings), height):
            # The last block reaches back, so that all have one shape and compile once.
            rows = np.arange(height) + min(start, len(embeddings) - height)
            found, distances = map(
                np.asarray, nearest_among(prepare(embeddings[rows]), voters, count)
            )
            weights = np.ones_like(distances) if self.by_cosine else _inverse(distances)
            shares[rows] = 0
            np.add.at(shares, (rows[:, None], self.classes[found]), weights)
        return shares / shares.sum(axis=1, keepdims=True)


def _unit_length(embeddings: Floats) -> Floats:
    return embeddings / np.maximum(np.linalg.norm(embeddings, axis=1, keepdims=True), 1e-30)


def _inverse(distances: Floats) -> Floats:
    """Neighbours at distance 0 vote alone, and equally."""
    is_copy = distances == 0
    nearest = distances.min(axis=1, keepdims=True)
    return np.where(nearest == 0, is_copy, nearest / np.where(is_copy, 1, distances))


def anchor_voters(embeddings: Floats, probs: Floats, rng: np.random.Generator) -> Voters:
    """The most confident row of each predicted class in each random batch; the 10 nearest vote."""
    predicted, batches = probs.argmax(axis=1), rng.permutation(len(probs)) // _PUBLISHED_BATCH
    surest_first = np.argsort(-probs.max(axis=1), kind="stable")
    _, first = np.unique((batches * probs.shape[1] + predicted)[surest_first], return_index=True)
    rows = surest_first[first]
    classes = predicted[rows].astype(np.int32)
    return Voters(embeddings[rows], classes, probs.shape[1], _PUBLISHED_NEIGHBOURS, False)


def broad_voters(embeddings: Floats, probs: Floats, rng: np.random.Generator) -> Voters:
    """Up to 20,000 random rows, confident or not; the 50 nearest by cosine vote."""
    num_classes = probs.shape[1]
    rows = rng.permutation(len(probs))[:_BROAD_VOTERS]
    count = int(np.clip(_LARGEST_SHARE_OF_CLASS * len(rows) / num_classes, 1, _BROAD_NEIGHBOURS))
    return Voters(
        embeddings[rows], probs[rows].argmax(axis=1).astype(np.int32), num_classes, count, True
    )
