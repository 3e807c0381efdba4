"""What both modes do for one setting: fit a temperature through a matrix, and score it."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike

from transts_jax.calibrators.temperature import fit_temperature
from transts_jax.core.binning import NUM_BINS
from transts_jax.core.softmax import apply_temperature, top_class
from transts_jax.metrics.summary import summarise_predictions
from transts_jax.metrics.sums import predictions_of
from transts_jax.sweeps.stack import Rows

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
