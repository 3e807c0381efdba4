"""What every sweep shares: stacked runs, their draws, settings in chunks, and the scoring."""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Int

from transts_jax.api.noisy_evaluation import noise_of_test_labels
from transts_jax.core.binning import NUM_BINS
from transts_jax.core.softmax import top_class
from transts_jax.core.targets import unmixing
from transts_jax.inputs.conversion import choose_zero_gap, fill_zeros
from transts_jax.metrics.summary import summarise_predictions
from transts_jax.metrics.sums import Predictions, predictions_of
from transts_jax.metrics.table import METRICS
from transts_jax.scores import Scores

PUBLISHED, FRESH_CORRUPTION = "published", "fresh_corruption"
NOISE_AXES = ("noise_kind", "noise_rate", "seed")
NOISY_TEST = "test_labels_noisy"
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

    def mixed(self, transition: Array) -> Array:
        """The matrix with its share of the identity."""
        identity = jnp.eye(len(transition), dtype=jnp.float32)
        return self.identity_mix * identity + (1 - self.identity_mix) * transition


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
        true_transition: The true matrix, or NaN.
        clean_labels: Those of the validation rows, or None unless every run has them.
    """

    val: Rows
    test: Rows
    estimator: Any
    true_transition: Any
    clean_labels: Any


def stack_runs(runs: Sequence[Scores]) -> Runs:
    """Stacks runs of any lengths."""
    val_logits, test_logits = zip(*map(_finite_logits, runs), strict=True)
    clean = [run.val_clean_labels for run in runs]
    estimator = [
        logits if run.val_estimator_logits is None else run.val_estimator_logits
        for run, logits in zip(runs, val_logits, strict=True)
    ]
    unknown = np.full((runs[0].num_classes,) * 2, np.nan)
    matrices = [unknown if run.true_transition is None else run.true_transition for run in runs]
    return Runs(
        _split(val_logits, [run.val_labels for run in runs]),
        _split(test_logits, [run.test_labels for run in runs])._replace(unmixing=_unmixing(runs)),
        _padded(estimator),
        np.array(matrices, np.float32),
        None if any(x is None for x in clean) else _padded(clean),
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


def subset_rows(num_rows: int, val_size: int, seed: int = 0) -> Int[Array, " n"]:
    """Returns the validation rows that a sweep without `bootstrap` keeps at this size and seed."""
    return _shuffled(num_rows, None, seed)[:val_size]


def _shuffled(length: int, weights: Any, seed: ArrayLike) -> Array:
    """Padding comes last. The stream is not the one that corrupts the labels by the same seed."""
    with jax.threefry_partitionable(True):
        order = jax.random.uniform(jax.random.fold_in(jax.random.key(seed), 2**20), (length,), "f4")
    return jnp.argsort(order if weights is None else jnp.where(weights > 0, order, 2))


def chosen_rows(
    val: Rows, sample: Columns, bootstrap_seed: ArrayLike, most_rows: int | None
) -> tuple[Any, Any]:
    """Returns an index of a sample's rows, and their weights. Sizes are nested."""
    rows = drawn_rows(val, sample.get("bootstrap"), bootstrap_seed)
    if most_rows is None:
        return rows, val.weights
    if isinstance(rows, slice):
        rows = _shuffled(len(val.labels), val.weights, sample["seed"])
    return rows[:most_rows], (jnp.arange(most_rows) < sample["val_size"]).astype(jnp.float32)


def in_32_bits(grid: Columns) -> Columns:
    """Returns columns of numbers as a compiled sweep takes them, even if JAX is set to 64 bits."""
    return {
        name: column.astype(np.float32 if column.dtype.kind == "f" else np.int32)
        for name, column in grid.items()
    }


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


@functools.partial(jax.jit, static_argnames="metrics")
def score(calibrated: Array, test: Rows, metrics: tuple[str, ...]) -> Columns:
    """Returns the metrics. A map of the top label alone has NaN for those that need every class."""
    if calibrated.ndim == 2:
        predictions = predictions_of(calibrated, test.labels, test.weights, test.unmixing)
        return (
            summarise_predictions(predictions, test.weights, metrics, NUM_BINS) if metrics else {}
        )
    top = top_class(test.logits)
    correct = top == test.labels if test.unmixing is None else test.unmixing[test.labels, top]
    predictions = Predictions(calibrated, correct.astype(jnp.float32))
    known = tuple(name for name in metrics if not METRICS[name].needs_probs)
    values = summarise_predictions(predictions, test.weights, known, NUM_BINS) if known else {}
    return {name: values.get(name, jnp.float32(jnp.nan)) for name in metrics}
