"""TransTS and temperature scaling on scores that are read block by block."""

import functools
import math
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from numpy.typing import NDArray

from transts_jax.api.whole import NUM_SAMPLE_ROWS
from transts_jax.calibrators import Fitted, Method
from transts_jax.calibrators.temperature import (
    TEMPERATURE,
    as_fitted,
    check_solver,
    fit_temperature,
)
from transts_jax.core.likelihood import label_rows, nll_probe
from transts_jax.core.temperature_search import (
    PAPER_BOUNDS,
    best_on_grid,
    newton_by_probing,
    paper_grid,
)
from transts_jax.inputs.blocks import pad_block, read_blocks, rows_per_block
from transts_jax.inputs.checks import Floats
from transts_jax.inputs.conversion import TO_LOGITS, Kind, Rows, fill_zeros, lowest_gap
from transts_jax.transition import Estimator
from transts_jax.transition.anchors import NUM_ANCHORS, anchor_estimate
from transts_jax.transition.blocked_anchors import anchors_from_blocks

# An accelerator is faster on whole arrays, so there blocks are only for what might not fit.
MOST_SCORES_WHOLE = {"cpu": 2**22, "accelerator": 2**27}


def suits_blocks(table: Floats, method: Method, estimator: Estimator | None) -> bool:
    """Whether the table is large, and the fit is one that can be made in blocks."""
    limit = MOST_SCORES_WHOLE["cpu" if jax.default_backend() == "cpu" else "accelerator"]
    supported = method.fit is TEMPERATURE.fit and estimator in (None, anchor_estimate)
    return supported and table.size > limit


@functools.partial(jax.jit, static_argnames="order")
def _probe_block(
    logits: Array,
    labels: Array,
    weights: Array,
    transition: Array | None,
    positions: Array,
    order: int,
) -> Array:
    # The rows are known to be finite, so they need no blanking.
    rows = label_rows(logits, labels, transition, None)._replace(weights=weights)
    return jnp.stack(nll_probe(rows)(positions, order), axis=1)


class BlockedScores:
    """`WholeScores` for a table that is never copied whole. Each pass reads it again."""

    def __init__(self, table: Floats, kind: Kind, name: str, rows: Rows) -> None:
        self._table, self._kind, self._name, self._rows = table, kind, name, rows
        self._kept = None if rows.ignored is None else np.flatnonzero(~rows.ignored)
        self._height = rows_per_block(table.shape[1])
        self._weights = np.ones(len(rows.labels), "f4") if rows.weights is None else rows.weights
        self._has_zeros = any(block.min() == -np.inf for _, block in self._checked_blocks())
        self.zero_gap = None
        if self._has_zeros:
            self.zero_gap = min(lowest_gap(block) for _, block in self._checked_blocks())
        self.sample = next(self._blocks())[1][:NUM_SAMPLE_ROWS]

    def _checked_blocks(self) -> Iterator[tuple[slice, Floats]]:
        return read_blocks(self._table, self._name, TO_LOGITS[self._kind], self._kept)

    def _blocks(self) -> Iterator[tuple[slice, Floats]]:
        # The first pass has checked everything, and plain logits need nothing more.
        if self._kind == "logits" and self._table.shape[1] > 1 and not self._has_zeros:
            return read_blocks(self._table, "", lambda x, _: np.asarray(x, "f4"), self._kept)
        return ((place, fill_zeros(x, self.zero_gap)) for place, x in self._checked_blocks())

    def logits_of(self, rows: NDArray[np.intp]) -> Floats:
        """Returns the logits of some rows, counted among those that are kept."""
        scores = self._table[rows if self._kept is None else self._kept[rows]]
        return fill_zeros(TO_LOGITS[self._kind](scores, self._name), self.zero_gap)

    def predicts_every_label(self) -> bool:
        """Whether each row's top class is its label."""
        labels = self._rows.labels
        return all((block.argmax(axis=1) == labels[place]).all() for place, block in self._blocks())

    def estimate(
        self, estimator: Estimator, options: dict[str, Any]
    ) -> tuple[Floats, NDArray[Any]]:
        """Returns the anchors' matrix and its support."""
        matrix, support = anchors_from_blocks(
            lambda: (block for _, block in self._blocks()),
            self.logits_of,
            self._weights,
            options.get("percentile"),
            options.get("num_anchors", NUM_ANCHORS),
        )
        return np.array(matrix), np.array(support)

    def fit(self, method: Method, transition: Floats | None, options: dict[str, Any]) -> Fitted:
        """Runs the usual solver, with a pass over the table wherever it reads the loss."""
        solver, bounds = options.get("solver", "newton"), options.get("bounds", PAPER_BOUNDS)
        check_solver(solver)
        probe = functools.partial(self._probe, jax.device_put(transition))
        if solver == "grid":
            return as_fitted(best_on_grid(probe(np.log(paper_grid(bounds)), 0)[0], bounds))
        start = 0.0 if transition is not None else self._rough_position(bounds)
        # The solver's loops run in Python here, since a compiled one cannot read the table.
        with jax.disable_jit():
            fit = newton_by_probing(
                probe, bounds, convex=transition is None, start=start, zero=jnp.float32(0)
            )
        return as_fitted(fit)

    def _rough_position(self, bounds: tuple[float, float]) -> float:
        """The first block's own minimum, which spares the search about half of its passes."""
        place, block = next(self._blocks())
        fit = fit_temperature(block, self._rows.labels[place], bounds=bounds)
        return 0.0 if fit.at_bound else math.log(fit.temperature)

    def _probe(self, transition: Array | None, positions: Any, order: int) -> tuple[Array, ...]:
        parts, masses = [], []
        with jax.disable_jit(False):
            at = jnp.asarray(np.atleast_1d(positions))
            for place, block in self._blocks():
                columns = block, self._rows.labels[place], self._weights[place]
                padded = (pad_block(column, self._height) for column in columns)
                parts.append(_probe_block(*padded, transition, at, order))
                masses.append(self._weights[place].sum(dtype=float))
                # Reading runs one block ahead of the device, and no further.
                jax.block_until_ready(parts[-2:-1])
        mean = np.average(np.array(parts, float), axis=0, weights=masses).astype(np.float32)
        return tuple(jnp.asarray(column.reshape(np.shape(positions))) for column in mean.T)
