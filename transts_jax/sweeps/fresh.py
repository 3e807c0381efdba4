"""The compiled sweep of fresh corruption: one model, with its clean labels corrupted anew."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike

from transts_jax.sweeps.chunks import map_in_chunks
from transts_jax.sweeps.fresh_noise import Classes, NoiseSetting, plant_noise
from transts_jax.sweeps.setting import Plan, fit_and_score
from transts_jax.sweeps.stack import Rows, Runs, drawn_rows, pick_run
from transts_jax.transition import ESTIMATORS

ORACLE = "oracle"


class FreshSample(NamedTuple):
    """A draw of the validation rows, and Dual-T's percentile. Either may be None."""

    draw: Any
    percentile: Any


@functools.partial(jax.jit, static_argnames=("plan", "estimator"))
def sweep_fresh(
    runs: Runs,
    samples: FreshSample,
    settings: NoiseSetting,
    classes: Classes,
    bootstrap_seed: ArrayLike,
    identity_mix: ArrayLike,
    *,
    plan: Plan,
    estimator: str,
) -> dict[str, Array]:
    """Returns columns of shape (samples, settings), given one run with clean validation labels."""
    run = pick_run(runs, 0)

    def sweep_sample(sample: FreshSample) -> dict[str, Array]:
        rows = drawn_rows(run.val, sample.draw, bootstrap_seed)
        logits, estimator_logits = run.val.logits[rows], run.estimator[rows]
        options = {} if sample.percentile is None else {"percentile": sample.percentile}

        def score(setting: NoiseSetting) -> dict[str, Array]:
            noisy, planted = plant_noise(setting, run.val.labels, logits.shape[1], classes)
            val, matrix = Rows(logits, noisy[rows], None), planted
            if estimator != ORACLE:
                matrix = ESTIMATORS[estimator](estimator_logits, val.labels, **options).transition
            return fit_and_score(val, run.test, matrix, jnp.diag(planted), identity_mix, plan)

        return map_in_chunks(score, settings, plan.settings_at_once)

    if not jax.tree.leaves(samples):
        return sweep_sample(samples)
    return map_in_chunks(sweep_sample, samples, plan.samples_at_once)
