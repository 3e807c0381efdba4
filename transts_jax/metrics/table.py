"""The metrics by name, and which of them a caller can ask for."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from jaxtyping import Array

from transts_jax.core.names import NameTable
from transts_jax.metrics.debiased import BinNoise, debiased_mean_gap, debiased_rms_gap
from transts_jax.metrics.smooth import smoothed_gap
from transts_jax.metrics.sums import Rows, Sums, largest_gap, mean, mean_gap, rms_gap
from transts_jax.metrics.tallies import Tallies


class Metric(NamedTuple):
    """How a metric is computed, and what it needs.

    Attributes:
        tally: Sums the rows under the given weights.
        finish: Turns the sums into a number.
        debias: Replaces `finish` for the reported value. Intervals still use `finish`, since
            both estimate the same quantity.
        needs_probs: Whether it reads more than the top label.
        needs_order: Whether it sorts the rows, so that the sums of batches do not add.
        binary: Whether it is defined for two classes only.
    """

    tally: Callable[[Tallies, Rows], Sums]
    finish: Callable[[Sums], Array]
    debias: Callable[[Sums, BinNoise], Array] | None = None
    needs_probs: bool = False
    needs_order: bool = False
    binary: bool = False


METRICS = NameTable(
    "metric",
    {
        "accuracy": Metric(Tallies.correct, mean),
        "ece": Metric(Tallies.equal_width, mean_gap),
        "adaptive_ece": Metric(Tallies.equal_mass, mean_gap, needs_order=True),
        "classwise_ece": Metric(Tallies.classwise, mean_gap, needs_probs=True),
        "nll": Metric(Tallies.log_loss, mean, needs_probs=True),
        "brier": Metric(Tallies.squared_error, mean, needs_probs=True),
        "mce": Metric(Tallies.equal_width, largest_gap),
        "ks": Metric(Tallies.cumulative, largest_gap, needs_order=True),
        "smooth_ece": Metric(Tallies.grid, smoothed_gap),
        "debiased_ece": Metric(Tallies.equal_mass, mean_gap, debiased_mean_gap, needs_order=True),
        "debiased_rms_error": Metric(
            Tallies.equal_mass, rms_gap, debiased_rms_gap, needs_order=True
        ),
        "positive_class_ece": Metric(
            Tallies.positive_class, mean_gap, needs_probs=True, binary=True
        ),
    },
)


def _obstacle(metric: Metric, num_classes: int | None, batched: bool) -> str | None:
    if metric.needs_probs and num_classes is None:
        return "needs the probability of every class"
    if metric.binary and num_classes != 2:
        return f"needs two classes, not {num_classes}"
    if metric.needs_order and batched:
        return "sorts all the rows, so it cannot be summed batch by batch"
    return None


def choose_metrics(
    metrics: Iterable[str] | None, num_classes: int | None, *, batched: bool = False
) -> tuple[str, ...]:
    """Checks the names asked for, or returns all that are defined.

    Args:
        metrics: Names, or None for all.
        num_classes: None if only the top label is known.
        batched: Whether the sums must add over batches.
    """
    if metrics is None:
        return tuple(name for name in METRICS if not _obstacle(METRICS[name], num_classes, batched))
    if isinstance(metrics, str) or not isinstance(metrics, Iterable):
        raise TypeError(f"metrics must be a list of names, such as ['ece'], not {metrics!r}.")
    names = tuple(metrics)
    if not names:
        raise ValueError("metrics is empty. Leave it out to get every metric.")
    for name in names:
        if obstacle := _obstacle(METRICS[name], num_classes, batched):
            raise ValueError(f"metrics has {name!r}, which {obstacle}.")
    return tuple(dict.fromkeys(names))


def tally(tallies: Tallies, weights: Rows, names: Iterable[str]) -> dict[str, Sums]:
    """Returns the sums of each metric. Metrics that read the same sums share them."""
    wanted = {name: METRICS[name].tally for name in names}
    sums = {function: function(tallies, weights) for function in dict.fromkeys(wanted.values())}
    return {name: sums[function] for name, function in wanted.items()}
