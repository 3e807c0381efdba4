"""The compiled sweep of TransTS as published: each run's matrix comes from its anchors."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Int

from transts_jax.core.likelihood import logit_gaps
from transts_jax.core.rows import row_weights
from transts_jax.sweeps.batching import (
    Plan,
    Rows,
    Runs,
    drawn_rows,
    fit_and_score,
    map_in_chunks,
    pick_run,
)
from transts_jax.transition.anchors import (
    anchor_ranks,
    average_anchors,
    count_predictions,
    top_rows,
)

_FEWEST_SLOTS = 64


class Sample(NamedTuple):
    """A run, and a draw of its validation rows or None for the rows as they are."""

    run: Any
    draw: Any


class AnchorSetting(NamedTuple):
    """The paper's τ, or None to follow the class share, and the number of anchors."""

    percentile: Any
    num_anchors: Any


def slots_for(num_anchors: int, num_rows: int) -> int:
    """Rounds the static room for anchors up, so that other counts need no new compilation."""
    return min(num_rows, max(_FEWEST_SLOTS, 1 << (num_anchors - 1).bit_length()))


@functools.partial(jax.jit, static_argnames=("plan", "num_slots"))
def sweep_anchors(
    runs: Runs,
    samples: Sample,
    settings: AnchorSetting,
    bootstrap_seed: ArrayLike,
    identity_mix: ArrayLike,
    *,
    plan: Plan,
    num_slots: int,
) -> dict[str, Array]:
    """Returns columns of shape (samples, settings)."""
    runs = runs._replace(estimator=jax.nn.softmax(logit_gaps(runs.estimator)))

    def load(sample: Sample) -> tuple[Runs, Array]:
        run = pick_run(runs, sample.run)
        rows = drawn_rows(run.val, sample.draw, bootstrap_seed)
        val = Rows(run.val.logits[rows], run.val.labels[rows], run.val.weights)
        kept = row_weights(val.weights, len(val.labels)) > 0
        return run._replace(val=val, estimator=run.estimator[rows]), kept

    def ranks_in(run: Runs, kept: Array) -> tuple[Array, Array]:
        predictions = count_predictions(run.estimator, kept)
        return jax.vmap(lambda setting: _ranks(predictions, setting, num_slots))(settings)

    deepest = lax.map(lambda sample: ranks_in(*load(sample))[0].max(), samples).max()

    def sweep_sample(sample: Sample) -> dict[str, Array]:
        run, kept = load(sample)
        ranks, filled = ranks_in(run, kept)

        def score(slots: tuple[Array, Array]) -> dict[str, Array]:
            anchors, weights = slots
            matrix = average_anchors(run.estimator[anchors], weights).transition
            return fit_and_score(run.val, run.test, matrix, run.true_diagonal, identity_mix, plan)

        anchors = _rows_at_ranks(run.estimator, kept, ranks, deepest)
        return map_in_chunks(score, (anchors, filled.astype(jnp.float32)), plan.settings_at_once)

    return map_in_chunks(sweep_sample, samples, plan.samples_at_once)


def _ranks(predictions: Array, setting: AnchorSetting, num_slots: int) -> tuple[Array, Array]:
    ranks, filled = anchor_ranks(predictions, setting.percentile, num_slots)
    filled &= jnp.arange(num_slots)[None] < setting.num_anchors
    return jnp.where(filled, ranks, 0), filled


def _rows_at_ranks(
    probs: Array, kept: Array, ranks: Int[Array, "settings k slots"], deepest: Array
) -> Int[Array, "settings k slots"]:
    """Serves every setting from one top_k, of the least static depth beyond `deepest`."""
    num_rows, num_classes = probs.shape

    def within(depth: int) -> Array:
        return top_rows(probs, kept, depth)[jnp.arange(num_classes)[None, :, None], ranks]

    depths = sorted({min(num_rows, ranks.shape[2] + 1 + num_rows // 2**n) for n in (0, 1, 3, 6)})
    # `deepest` is one number for the whole sweep, so this stays a real branch under vmap.
    branch = jnp.sum(deepest >= jnp.asarray(depths))
    return lax.switch(branch, [functools.partial(within, depth) for depth in depths])
