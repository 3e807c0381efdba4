"""NPC's rows of a comparison, and the analyses that go with them."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from ml_collections import ConfigDict
from scipy.special import softmax

from transts_jax import api
from transts_jax.api.noisy_evaluation import noise_of_test_labels
from transts_jax.api.npc import agreement, check_strength, corrector_from_votes
from transts_jax.core.problems import quietly
from transts_jax.correction import PRIORS, Prior, frozen, model
from transts_jax.experiments.npc import FineTuned
from transts_jax.inputs.checks import Floats
from transts_jax.report import Comparison, Result
from transts_jax.report.corrections import Corrections, analyse
from transts_jax.report.judge import Entry, Judge, embeddings_for
from transts_jax.scores import Scores

_FROZEN_FORMS = ("npc_frozen", "npc_logits")
NPC_ROWS = (
    "knn_vote",
    "knn_denoised",
    *(form + calibrated for form in ("npc", *_FROZEN_FORMS) for calibrated in ("", "+auto")),
)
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
    noise = comparison.correction
    results = _vote_rows(prior_of(scores, config.npc.prior, config.seed), scores, noise)
    if fine_tuned:
        results += _fine_tuned_rows(fine_tuned, scores, noise)
    correctors = [_frozen(name, scores, config) for name in _FROZEN_FORMS]
    results += _frozen_rows(correctors, scores, noise)
    results = [dataclasses.replace(result, corrects_classes=True) for result in results]
    return dataclasses.replace(
        comparison,
        results=[*comparison.results, *results],
        corrections=_analyses(scores, fine_tuned, correctors[0]),
    )


def npc_result(
    name: str, scores: Scores, config: ConfigDict, fine_tune: Callable[[], FineTuned | None]
) -> Result:
    """Returns one of `NPC_ROWS`, and fits no other form. `fine_tune` is called if it has to be."""
    form, noise = name.partition("+")[0], noise_of_test_labels(scores)
    if form in _FROZEN_FORMS:
        results = _frozen_rows([_frozen(form, scores, config)], scores, noise)
    elif form == "npc" and (fine_tuned := fine_tune()):
        results = _fine_tuned_rows(fine_tuned, scores, noise)
    else:
        results = _vote_rows(prior_of(scores, config.npc.prior, config.seed), scores, noise)
    lacking = Result(name, notes=("Failed: it needs a hold-out, or the denoised prior.",))
    result = next((x for x in results if x.method == name), lacking)
    return dataclasses.replace(result, corrects_classes=True)


def _frozen(form: str, scores: Scores, config: ConfigDict) -> api.Corrector:
    npc, logits = config.npc, scores.present()["train_logits"]
    strength = check_strength(npc.strength, scores.num_classes)
    with quietly():
        if form == "npc_logits":
            return api.fit_npc(logits, prior=npc.prior, strength=strength, seed=config.seed)
        votes = prior_of(scores, npc.prior, config.seed).weights
        embeddings = scores.present()["train_embeddings"]
        return corrector_from_votes(logits, embeddings, votes, strength=strength, seed=config.seed)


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
