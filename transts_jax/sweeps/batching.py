"""What both modes of a sweep share: runs as arrays of one shape, chunks of settings, and one fit."""

import math
from collections.abc import Callable, Sequence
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


STATUS = ("converged", "at_bound", "num_steps")


class Plan(NamedTuple):
    """The static part of a sweep: a loop over samples of rows, and within it one over settings.

    Attributes:
        samples_at_once: The chunk size of the outer loop.
        settings_at_once: That of the inner loop.
    """

    solver: str
    bounds: tuple[float, float]
    metrics: tuple[str, ...]
    samples_at_once: int
    settings_at_once: int


def fit_and_score(
    val: Rows,
    test: Rows,
    transition: Array,
    true_diagonal: Array,
    identity_mix: ArrayLike,
    plan: Plan,
) -> dict[str, Array]:
    """Returns one row of the table, without its axes."""
    identity = jnp.eye(len(transition), dtype=jnp.float32)
    transition = identity_mix * identity + (1 - identity_mix) * transition
    fit = fit_temperature(
        val.logits,
        val.labels,
        transition,
        weights=val.weights,
        solver=plan.solver,
        bounds=plan.bounds,
    )
    row = {name: getattr(fit, name) for name in ("temperature", *STATUS)}
    row["matrix_error"] = jnp.mean(jnp.diag(transition) - true_diagonal)
    if plan.metrics:
        probs = apply_temperature(test.logits, fit.temperature)
        predictions = predictions_of(probs, test.labels, test.weights)
        if test.unmixing is not None:
            correct = test.unmixing[test.labels, top_class(probs)]
            predictions = predictions._replace(correct=correct, unmixing=test.unmixing)
        row |= summarise_predictions(predictions, test.weights, plan.metrics, NUM_BINS)
    return row
