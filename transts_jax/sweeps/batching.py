"""What both modes of a sweep share: stacked runs, a grid of settings in chunks, and one fit.

A sweep is two loops. The outer one is over samples, which fix the validation rows and what is
costly to work out from them. The inner one is over the settings that share that work.
"""

import dataclasses
import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Int

from transts_jax.api.noisy_evaluation import noise_of_test_labels
from transts_jax.calibrators.temperature import fit_temperature
from transts_jax.core.binning import NUM_BINS
from transts_jax.core.softmax import apply_temperature, top_class
from transts_jax.core.targets import unmixing
from transts_jax.inputs.conversion import choose_zero_gap, fill_zeros
from transts_jax.metrics.summary import summarise_predictions
from transts_jax.metrics.sums import predictions_of
from transts_jax.scores import Scores

NOISE_AXES = ("noise_kind", "noise_rate", "seed")
STATUS = ("converged", "at_bound", "num_steps")
# How many float32 arrays the size of the logits one setting holds at its peak.
_COPIES_TO_FIT = {"newton": 10, "grid": 16}
_COPIES_TO_SCORE = 8

# The values of each axis, and a table with an array for each column.
Axes = dict[str, list[Any]]
Columns = dict[str, Any]


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class SweepOptions:
    """The checked arguments of `sweep` that hold for every setting. The first two are traced."""

    bootstrap_seed: ArrayLike
    identity_mix: ArrayLike
    solver: str = dataclasses.field(metadata={"static": True})
    bounds: tuple[float, float] = dataclasses.field(metadata={"static": True})
    metrics: tuple[str, ...] = dataclasses.field(metadata={"static": True})
    memory_budget: int = dataclasses.field(metadata={"static": True})


class Rows(NamedTuple):
    """A split. Padding comes last and has weight 0; without any, `weights` is None.

    `unmixing` is the inverse of the noise of test labels, or None if they are clean.
    """

    logits: Any
    labels: Any
    weights: Any
    unmixing: Any = None


class Runs(NamedTuple):
    """One run, or several along a first axis.

    Attributes:
        estimator: What the matrix is estimated from, on the validation rows.
        true_diagonal: The diagonal of the true matrix, or NaN.
    """

    val: Rows
    test: Rows
    estimator: Any
    true_diagonal: Any


def stack_runs(runs: Sequence[Scores], *, clean_labels: bool = False) -> Runs:
    """Stacks runs of any lengths. `clean_labels` takes them in place of the given ones."""
    val_logits, test_logits = zip(*map(_finite_logits, runs), strict=True)
    val_labels = [run.val_clean_labels if clean_labels else run.val_labels for run in runs]
    estimator = [
        logits if run.val_estimator_logits is None else run.val_estimator_logits
        for run, logits in zip(runs, val_logits, strict=True)
    ]
    unknown = np.full(runs[0].num_classes, np.nan)
    diagonals = [
        unknown if run.true_transition is None else np.diag(run.true_transition) for run in runs
    ]
    return Runs(
        _split(val_logits, val_labels),
        _split(test_logits, [run.test_labels for run in runs])._replace(unmixing=_unmixing(runs)),
        _padded(estimator),
        np.array(diagonals, np.float32),
    )


def _unmixing(runs: Sequence[Scores]) -> Any:
    if not any(run.test_labels_noisy for run in runs):
        return None
    matrices = [x.transition if x else None for x in map(noise_of_test_labels, runs)]
    return np.array([unmixing(matrix, runs[0].num_classes) for matrix in matrices])


def _finite_logits(run: Scores) -> tuple[Any, Any]:
    """Treats logits of -inf as a fitted calibrator does."""
    gap = choose_zero_gap(run.val_logits)
    return fill_zeros(run.val_logits, gap), fill_zeros(run.test_logits, gap)


def _split(logits: Sequence[Any], labels: Sequence[Any]) -> Rows:
    ragged = len(set(map(len, labels))) > 1
    weights = _padded([np.ones(len(x), np.float32) for x in labels]) if ragged else None
    return Rows(_padded(logits), _padded(labels), weights)


def _padded(arrays: Sequence[Any]) -> Any:
    if len(arrays) == 1:
        return arrays[0][None]
    shape = (len(arrays), max(map(len, arrays)), *arrays[0].shape[1:])
    stacked = np.zeros(shape, arrays[0].dtype)
    for target, array in zip(stacked, arrays, strict=True):
        target[: len(array)] = array
    return stacked


def pick_run(runs: Runs, index: ArrayLike) -> Runs:
    """Returns one run. An only run is not indexed by a tracer, which would copy it per setting."""
    return jax.tree.map(lambda x: x[0 if len(x) == 1 else index], runs)


def bootstrap_rows(num_rows: int, draw: int, seed: int = 0) -> Int[Array, " n"]:
    """Returns the validation rows of a sweep's draw, given its `bootstrap_seed`."""
    return _draw_rows(num_rows, num_rows, draw, seed)


def _draw_rows(length: int, num_rows: ArrayLike, draw: ArrayLike, seed: ArrayLike) -> Array:
    key = jax.random.fold_in(jax.random.key(seed), draw)
    # A longer draw starts as a shorter one does, so padding changes no run's rows.
    with jax.threefry_partitionable(True):
        return jax.random.randint(key, (length,), 0, num_rows, jnp.int32)


def drawn_rows(val: Rows, draw: Array | None, seed: ArrayLike) -> Array | slice:
    """Returns an index of the rows in a draw, or of all rows if `draw` is None."""
    if draw is None:
        return slice(None)
    length = len(val.labels)
    num_rows = length if val.weights is None else jnp.sum(val.weights > 0, dtype=jnp.int32)
    return _draw_rows(length, num_rows, draw, seed)


def combinations(axes: Axes, names: Iterable[str]) -> Columns:
    """Returns every combination of those named axes that exist, with the last varying fastest."""
    present = [name for name in names if name in axes]
    rows = itertools.product(*(axes[name] for name in present))
    return dict(zip(present, map(np.array, zip(*rows, strict=True)), strict=True))


def in_32_bits(grid: Columns) -> Columns:
    """Returns columns of numbers as a compiled sweep takes them, even if JAX is set to 64 bits."""
    return {
        name: column.astype(np.float32 if column.dtype.kind == "f" else np.int32)
        for name, column in grid.items()
    }


def grid_size(grid: Columns) -> int:
    """Returns the number of combinations, which is one if there is no axis."""
    return max(map(len, grid.values()), default=1)


def labelled(samples: Columns, settings: Columns, outputs: Columns) -> Columns:
    """Returns the outputs beside the axes, each as an array of shape (samples, settings)."""
    shape = grid_size(samples), grid_size(settings)
    columns = {name: x[:, None] for name, x in samples.items()} | settings | jax.device_get(outputs)
    return {name: np.broadcast_to(column, shape) for name, column in columns.items()}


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


def chunk_sizes(
    runs: Runs, samples: Columns, settings: Columns, options: SweepOptions, num_slots: int = 0
) -> tuple[int, int]:
    """Returns how many samples fit in the budget at once, and how many settings of each."""
    _, val_rows, num_classes = runs.val.logits.shape
    test_rows = runs.test.logits.shape[1] if options.metrics else 0
    each = setting_bytes(val_rows, test_rows, num_classes, num_slots, options.solver)
    inner = chunk_size(grid_size(settings), each, options.memory_budget)
    return chunk_size(grid_size(samples), inner * each, options.memory_budget), inner


def map_in_chunks(function: Callable[[Any], Any], items: Any, size: int) -> Any:
    """Maps over the first axis of a pytree, `size` items at a time."""
    if size == 1:
        return lax.map(function, items)
    count = len(jax.tree.leaves(items)[0])
    # A shorter last chunk would compile the body again, so the last item fills it up.
    padded = jnp.minimum(jnp.arange(count + -count % size), count - 1)
    results = lax.map(function, jax.tree.map(lambda x: x[padded], items), batch_size=size)
    return jax.tree.map(lambda x: x[:count], results)


def fit_and_score(
    val: Rows, test: Rows, transition: Array, true_diagonal: Array, options: SweepOptions
) -> Columns:
    """Fits a temperature through the matrix, and returns one row of the table without its axes."""
    identity = jnp.eye(len(transition), dtype=jnp.float32)
    transition = options.identity_mix * identity + (1 - options.identity_mix) * transition
    fit = fit_temperature(
        val.logits,
        val.labels,
        transition,
        weights=val.weights,
        solver=options.solver,
        bounds=options.bounds,
    )
    row = {name: getattr(fit, name) for name in ("temperature", *STATUS)}
    row["matrix_error"] = jnp.mean(jnp.diag(transition) - true_diagonal)
    if options.metrics:
        probs = apply_temperature(test.logits, fit.temperature)
        predictions = predictions_of(probs, test.labels, test.weights)
        if test.unmixing is not None:
            correct = test.unmixing[test.labels, top_class(probs)]
            predictions = predictions._replace(correct=correct, unmixing=test.unmixing)
        row |= summarise_predictions(predictions, test.weights, options.metrics, NUM_BINS)
    return row
