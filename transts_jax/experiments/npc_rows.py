"""NPC's rows of a comparison, and the analyses that go with them."""

import dataclasses
import functools
from typing import Any

import numpy as np
from ml_collections import ConfigDict
from scipy.special import softmax

from transts_jax import api
from transts_jax.api.corrector import agreement
from transts_jax.api.npc_fitting import check_strength, corrector_from_votes
from transts_jax.correction import PRIORS, Prior, frozen, model
from transts_jax.experiments.npc_folder import FineTuned
from transts_jax.report import Comparison, Result
from transts_jax.report.corrections import Corrections, analyse
from transts_jax.report.judge import Entry, Judge, embeddings_for, quietly
from transts_jax.scores import Scores
from transts_jax.scores.checks import Floats

_NEEDED = ("train_logits", "train_embeddings", "val_embeddings", "test_embeddings")
# A vote has exact zeros, which no log-loss survives.
_VOTE_SMOOTHING = 0.01
_BASELINE = "A baseline: the neighbours' vote, without NPC's generative model."


def check_npc(npc: ConfigDict) -> None:
    """Raises on a mistake in `config.npc` that shows without the data."""
    PRIORS[npc.prior]
    check_strength(npc.strength, 2)


def wants_npc(scores: Scores, config: ConfigDict) -> bool:
    """Scores with embeddings get the frozen forms unasked, unless the methods were chosen."""
    missing = [name for name in _NEEDED if name not in scores.present()]
    if missing and config.npc.enabled:
        raise ValueError(f"NPC needs {', '.join(missing)}, which the scores lack.")
    return config.npc.enabled or not (missing or config.calibrate.methods)


@functools.lru_cache(maxsize=1)
def prior_of(scores: Scores, name: str, seed: int) -> Prior:
    """Returns the prior, which every form of NPC shares."""
    embeddings: Any = scores.train_embeddings
    return PRIORS[name](embeddings, softmax(scores.train_logits, axis=1), seed)


def with_npc(
    comparison: Comparison, scores: Scores, config: ConfigDict, fine_tuned: FineTuned | None
) -> Comparison:
    """Adds the rows and the analyses, which are of the fine-tuned form if there is one."""
    npc, arrays = config.npc, scores.present()
    prior = prior_of(scores, npc.prior, config.seed)
    options: dict[str, Any] = {
        "strength": check_strength(npc.strength, scores.num_classes),
        "seed": config.seed,
    }
    with quietly():
        correctors = [
            corrector_from_votes(
                arrays["train_logits"], arrays["train_embeddings"], prior.weights, **options
            ),
            api.fit_npc(arrays["train_logits"], prior=npc.prior, **options),
        ]
    results = _vote_rows(prior, scores, comparison.correction)
    if fine_tuned:
        results += _fine_tuned_rows(fine_tuned, scores, comparison.correction)
    results += _frozen_rows(correctors, scores, comparison.correction)
    results = [dataclasses.replace(result, corrects_classes=True) for result in results]
    return dataclasses.replace(
        comparison,
        results=[*comparison.results, *results],
        corrections=_analyses(scores, fine_tuned, correctors[0]),
    )


def _vote_rows(prior: Prior, scores: Scores, noise: api.Calibrator | None) -> list[Result]:
    votes = prior.voters.vote(scores.present()["test_embeddings"])
    rows = {"knn_vote": votes} | ({"knn_denoised": prior.read(votes)} if prior.mixture else {})
    results = []
    for name, probs in rows.items():
        smoothed = (1 - _VOTE_SMOOTHING) * probs + _VOTE_SMOOTHING / scores.num_classes
        result = Judge({"probs": smoothed}, scores.test_labels, noise).bare(name)
        results.append(dataclasses.replace(result, notes=(_BASELINE,), usable=False))
    return results


def _guard(scores: Scores, corrected_val: Floats) -> list[str]:
    classes = scores.val_logits.argmax(axis=1), corrected_val.argmax(axis=1)
    return [] if scores.val_in_training else agreement(*classes, scores.val_labels)[1]


def _fine_tuned_rows(
    fine_tuned: FineTuned, scores: Scores, noise: api.Calibrator | None
) -> list[Result]:
    results = [Judge({"probs": fine_tuned.test_probs}, scores.test_labels, noise).bare("npc")]
    corrected = fine_tuned.scores
    if not scores.val_in_training:
        arguments = corrected.val_logits, scores.val_labels
        fit = functools.partial(api.fit, *arguments, class_names=scores.class_names)
        judge = Judge({"logits": corrected.test_logits}, scores.test_labels, noise)
        # Saved beside the others, it would pass for a calibrator of the classifier's logits.
        results.append(dataclasses.replace(judge.attempt("npc+auto", Entry(fit)), calibrator=None))
    lowered = _guard(scores, corrected.val_logits)
    return [dataclasses.replace(x, notes=(*lowered, *x.notes)) for x in results]


def _frozen_rows(
    correctors: list[api.Corrector], scores: Scores, noise: api.Calibrator | None
) -> list[Result]:
    judge = Judge(
        {"logits": scores.test_logits}, scores.test_labels, noise, None, scores.test_embeddings
    )
    results = []
    for fitted in correctors:
        given = embeddings_for(fitted, scores.val_embeddings)
        doubts = fitted.diagnostics["warnings"] + _guard(
            scores, fitted.predict_proba(scores.val_logits, **given)
        )
        corrector = dataclasses.replace(
            fitted,
            class_names=scores.class_names,
            diagnostics=fitted.diagnostics | {"warnings": doubts},
        )
        results.append(
            judge.attempt(
                corrector.method, Entry(functools.partial(dataclasses.replace, corrector))
            )
        )
        if not scores.val_in_training:
            fit = functools.partial(
                corrector.calibrated, scores.val_logits, scores.val_labels, **given
            )
            results.append(judge.attempt(f"{corrector.method}+auto", Entry(fit)))
    return results


def _analyses(
    scores: Scores, fine_tuned: FineTuned | None, corrector: api.Corrector
) -> Corrections:
    if fine_tuned:
        return analyse(
            "npc",
            scores,
            softmax(fine_tuned.scores.train_logits, axis=1),
            fine_tuned.test_probs.argmax(axis=1),
            fine_tuned.predicted_and_true,
            row_names=fine_tuned.row_names,
            pictures=dict(zip(fine_tuned.pictured_rows.tolist(), fine_tuned.pictures, strict=True)),
        )
    features = frozen.features(corrector.params, scores.train_embeddings)
    joint = model.predicted_and_true(
        corrector.params, features, softmax(scores.train_logits, axis=1)
    )
    return analyse(
        corrector.method,
        scores,
        corrector.predict_proba(scores.train_logits, embeddings=scores.train_embeddings),
        corrector.predict_top(scores.test_logits, embeddings=scores.test_embeddings)[0],
        np.asarray(joint),
    )
