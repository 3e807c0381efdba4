"""The sweep of TransTS as published: each run's matrix comes from its anchors.

It is two loops. The outer one is over samples, which fix the validation rows and their ranking. The
inner one is over the settings that share that ranking.
"""

import functools
import itertools
from collections.abc import Iterable

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Int

from transts_jax.calibrators.temperature import fit_temperature
from transts_jax.core.likelihood import logit_gaps
from transts_jax.core.rows import row_weights
from transts_jax.core.softmax import apply_temperature
from transts_jax.scores import Scores
from transts_jax.sweeps.batching import (
    STATUS,
    Axes,
    Columns,
    Rows,
    Runs,
    SweepOptions,
    chunk_size,
    drawn_rows,
    in_32_bits,
    map_in_chunks,
    pick_run,
    score,
    setting_bytes,
    stack_runs,
)
from transts_jax.transition.anchors import (
    NUM_ANCHORS,
    anchor_ranks,
    average_anchors,
    count_predictions,
    top_rows,
)

_FEWEST_SLOTS = 64


def sweep_published(
    scores: list[Scores], run_labels: Axes, axes: Axes, options: SweepOptions
) -> Columns:
    """Returns the table's columns. `run_labels` has each run's noise, if runs are stacked."""
    runs = stack_runs(scores)
    filled = {"run": list(range(len(scores))), "num_anchors": [NUM_ANCHORS]} | axes
    samples = _combinations(filled, ("run", "bootstrap"))
    settings = _combinations(filled, ("percentile", "num_anchors"))
    # The room for anchors is static. It is rounded up, so that other counts need no compilation.
    power_of_two = 1 << (max(filled["num_anchors"]) - 1).bit_length()
    num_slots = min(runs.val.logits.shape[1], max(_FEWEST_SLOTS, power_of_two))
    outputs = _sweep(runs, in_32_bits(samples), in_32_bits(settings), options, num_slots)
    columns = {name: x.flatten() for name, x in _labelled(samples, settings, outputs).items()}
    if "num_anchors" not in axes:
        del columns["num_anchors"]
    return columns | {axis: np.array(x)[columns["run"]] for axis, x in run_labels.items()}


def _combinations(axes: Axes, names: Iterable[str]) -> Columns:
    """Returns every combination of those named axes that exist, with the last varying fastest."""
    present = [name for name in names if name in axes]
    rows = itertools.product(*(axes[name] for name in present))
    return dict(zip(present, map(np.array, zip(*rows, strict=True)), strict=True))


def _grid_size(grid: Columns) -> int:
    """Returns the number of combinations, which is one if there is no axis."""
    return max(map(len, grid.values()), default=1)


def _labelled(samples: Columns, settings: Columns, outputs: Columns) -> Columns:
    """Returns the outputs beside the axes, each as an array of shape (samples, settings)."""
    shape = _grid_size(samples), _grid_size(settings)
    columns = {name: x[:, None] for name, x in samples.items()} | settings | jax.device_get(outputs)
    return {name: np.broadcast_to(column, shape) for name, column in columns.items()}


def _chunk_sizes(
    runs: Runs, samples: Columns, settings: Columns, options: SweepOptions, num_slots: int
) -> tuple[int, int]:
    """Returns how many samples fit in the budget at once, and how many settings of each."""
    _, val_rows, num_classes = runs.val.logits.shape
    test_rows = runs.test.logits.shape[1] if options.metrics else 0
    each = setting_bytes(val_rows, test_rows, num_classes, num_slots, options.solver)
    inner = chunk_size(_grid_size(settings), each, options.memory_budget)
    return chunk_size(_grid_size(samples), inner * each, options.memory_budget), inner


@functools.partial(jax.jit, static_argnames="num_slots")
def _sweep(
    runs: Runs, samples: Columns, settings: Columns, options: SweepOptions, num_slots: int
) -> Columns:
    samples_at_once, settings_at_once = _chunk_sizes(runs, samples, settings, options, num_slots)
    runs = runs._replace(estimator=jax.nn.softmax(logit_gaps(runs.estimator)))

    def load(sample: Columns) -> tuple[Runs, Array]:
        run = pick_run(runs, sample["run"])
        rows = drawn_rows(run.val, sample.get("bootstrap"), options.bootstrap_seed)
        val = Rows(run.val.logits[rows], run.val.labels[rows], run.val.weights)
        kept = row_weights(val.weights, len(val.labels)) > 0
        return run._replace(val=val, estimator=run.estimator[rows]), kept

    def ranks_in(run: Runs, kept: Array) -> tuple[Array, Array]:
        predictions = count_predictions(run.estimator, kept)
        return jax.vmap(lambda setting: _ranks(predictions, setting, num_slots))(settings)

    deepest = lax.map(lambda sample: ranks_in(*load(sample))[0].max(), samples).max()

    def sweep_sample(sample: Columns) -> Columns:
        run, kept = load(sample)
        ranks, filled = ranks_in(run, kept)

        def of_anchors(slots: tuple[Array, Array]) -> Columns:
            anchors, weights = slots
            matrix = average_anchors(run.estimator[anchors], weights).transition
            return _fit_and_score(run, options.mixed(matrix), options)

        anchors = _rows_at_ranks(run.estimator, kept, ranks, deepest)
        return map_in_chunks(of_anchors, (anchors, filled.astype(jnp.float32)), settings_at_once)

    return map_in_chunks(sweep_sample, samples, samples_at_once)


def _fit_and_score(run: Runs, transition: Array, options: SweepOptions) -> Columns:
    (logits, labels, weights, _), how = (
        run.val,
        {"solver": options.solver, "bounds": options.bounds},
    )
    fit = fit_temperature(logits, labels, transition, weights=weights, **how)
    row = {name: getattr(fit, name) for name in ("temperature", *STATUS)}
    row["matrix_error"] = jnp.mean(jnp.diag(transition) - jnp.diag(run.true_transition))
    probs = apply_temperature(run.test.logits, fit.temperature)
    return row | score(probs, run.test, options.metrics)


def _ranks(predictions: Array, setting: Columns, num_slots: int) -> tuple[Array, Array]:
    ranks, filled = anchor_ranks(predictions, setting.get("percentile"), num_slots)
    filled &= jnp.arange(num_slots)[None] < setting["num_anchors"]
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
