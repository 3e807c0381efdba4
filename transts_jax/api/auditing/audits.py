"""An audit: a calibrator that has seen the verified rows, what they prove, and rules to act by."""

import dataclasses
import functools
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
from numpy.typing import ArrayLike

from transts_jax.api import doubts
from transts_jax.api.auditing import noisy_fit
from transts_jax.api.auditing.assessment import Assessment
from transts_jax.api.auditing.evidence import Evidence
from transts_jax.api.auditing.plans import Plan, check_table, strata_of
from transts_jax.api.calibrator import Calibrator
from transts_jax.api.fitting import calibrator_of
from transts_jax.api.rules import PredictionSets, Threshold
from transts_jax.calibrators import Fitted, auto
from transts_jax.calibrators.auto import revision
from transts_jax.core.problems import advice
from transts_jax.guarantees import sampling, sets
from transts_jax.guarantees.intervals import Checks
from transts_jax.guarantees.sampling import Forecast, Values
from transts_jax.inputs.checks import Ints
from transts_jax.inputs.held_out import HeldOut
from transts_jax.inputs.votes import MISSING, check_optional_labels
from transts_jax.options import check_level, true_or_false

_LEAST_ANSWERS_TO_DOUBT = 20


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Audit(Assessment):
    """What `audit` found. Its figures are of the calibrator's predictions.

    Attributes:
        calibrator: `auto`, fitted on the noisy labels and revised by the verified rows.
        slices: The same figures for each value of `groups`.
        warnings: What weakens the evidence, each with its remedy.
        rows: The checked table.
    """

    calibrator: Calibrator
    rows: HeldOut
    slices: dict[Any, Assessment] = dataclasses.field(default_factory=dict)
    warnings: tuple[str, ...] = ()

    @functools.cached_property
    def uncalibrated(self) -> Assessment:
        """The same figures for the scores as they were given."""
        return Assessment.of(self.evidence, self.rows.converted("probs").astype(np.float32))

    def threshold(self, precision: float = 0.95, level: float = 0.9) -> Threshold:
        """The rule that accepts the most rows of which at least `precision` are right.

        It accepts no row if the evidence cannot support that at this `level`, and then says how
        many more checks would.
        """
        found = self.safe_cutoff(precision, level)._asdict()
        return Threshold(precision=float(precision), level=float(level), **found, **self._of_rule)

    def sets(self, coverage: float = 0.9, *, per_class: bool = False) -> PredictionSets:
        """The smallest prediction sets that hold the true class in `coverage` of the rows.

        With `per_class`, that holds for the rows of each true class apart.
        """
        coverage, evidence, probs = check_level("coverage", coverage), self.evidence, self.probs
        per_class = true_or_false("per_class", per_class)
        assert probs is not None
        curves = sets.coverages(
            probs, evidence.readings[0], evidence.weights, evidence.checks, per_class
        )
        first, shares = curves.cutoffs(coverage), curves.covered[:, 0] / evidence.weights.sum()
        misses = [
            evidence.spread(sets.misses(probs, first, index, evidence.readings, evidence.checks))
            for index in range(len(first))
        ]

        def targets(factor: float) -> Values:
            pairs = zip(misses, shares, strict=True)
            return np.array([sets.target(coverage, x.scaled(factor), share) for x, share in pairs])

        more_checks = None
        if targets(1).max() >= 1:
            more_checks = evidence.checks_until(lambda factor: targets(factor).max() < 1)
        cutoffs = np.broadcast_to(curves.cutoffs(targets(1)), evidence.num_classes)
        return PredictionSets(
            coverage=coverage,
            per_class=per_class,
            cutoffs=tuple(cutoffs.tolist()),
            mean_size=float(np.average(np.sum(probs >= cutoffs, axis=1), weights=evidence.weights)),
            more_checks=more_checks,
            **self._of_rule,
        )

    def first_forecast(self, num_checks: int, level: float = 0.9) -> Forecast:
        """What `plan_checks` would forecast for this many checks of these rows."""
        count = sampling.num_strata(num_checks)
        strata = strata_of(self.rows, self.classes, self.evidence.readings[0], count)
        return sampling.forecast(strata, num_checks, level)

    @property
    def _of_rule(self) -> dict[str, Any]:
        unanswered = self.evidence.num_unanswered
        return {"calibrator": self.calibrator, "basis": self.basis, "num_unanswered": unanswered}


def audit(
    logits: ArrayLike | None = None,
    labels: ArrayLike | None = None,
    *,
    probs: ArrayLike | None = None,
    verified_labels: ArrayLike | None = None,
    plan: Plan | None = None,
    random_sample: bool = False,
    groups: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    class_names: Any = None,
    keep_top_class: bool = False,
    calibrator: Calibrator | None = None,
) -> Audit:
    """Measures a model and its labels against a few verified rows, and calibrates it.

    With a `plan` or a `random_sample`, the results have the basis "verified", and hold however the
    labels go wrong. Otherwise they have the basis "estimated", and rest on `auto`'s assumptions.

    Args:
        logits, labels, probs, weights, class_names, keep_top_class: As for `fit`.
        verified_labels: The true class of the rows that were checked, and -1 elsewhere.
        plan: What chose those rows. A planned row with no answer is taken at its worst.
        random_sample: Declares that the verified rows were drawn at random with equal chances,
            and that none was skipped.
        groups: A value for each row, such as its region. Each value gets an entry of `slices`.
        calibrator: A fit of `auto` on these rows and their noisy labels, which saves fitting it
            again. Use one to pass on a known noise rate or matrix.

    Raises:
        ValueError: If the plan was made for other rows.

    Warns:
        CalibrationWarning: When the evidence is weaker than it may seem.
    """
    rows = check_table(logits, labels, probs, weights, class_names)
    found = audit_checked(rows, verified_labels, plan, random_sample, keep_top_class, calibrator)
    doubts.warn(found.warnings)
    return found if groups is None else dataclasses.replace(found, slices=found.by(groups))


def audit_checked(
    noisy: HeldOut,
    verified_labels: Any,
    plan: Plan | None,
    random_sample: bool,
    keep_top_class: bool = False,
    calibrator: Calibrator | None = None,
    *,
    same_model: bool = True,
) -> Audit:
    """Audits checked rows without a warning. `same_model` is False if a plan saw other scores."""
    keep_top_class = true_or_false("keep_top_class", keep_top_class)
    _check_design(noisy, plan, true_or_false("random_sample", random_sample), same_model)
    answers = _checked_answers(verified_labels, noisy)
    rows = noisy.with_verified(answers)
    verified = rows.labels.verified
    checks = _sample(verified, plan, random_sample)
    fit = noisy_fit.fit_on_noisy_labels(noisy, calibrator or (plan and plan.fit_on(noisy)))

    params, found, readings = fit.params, fit.diagnostics, []
    if verified.max() >= 0:
        revised = auto.revise_held_out(fit.params, rows, verified, keep_top_class)
        params, found = jax.device_get(revision.merged(params, found, revised))
        readings.append(noisy_fit.revised(fit.params, revised.revision, rows))
    elif keep_top_class:
        params, found = params | {"keeps_top_class": np.ones(())}, found | {"share_changed": 0}
    probs = noisy_fit.calibrated(params, rows)
    readings = readings or [noisy_fit.inferred(params, rows, probs)]
    evidence = Evidence(
        readings if checks else readings + noisy_fit.at_ends_of_range(fit, noisy),
        checks or Checks.none(len(verified)),
        rows.weights.astype(float),
        rows.labels.crowd,
        rows.places,
        rows.num_given,
        "verified" if checks else "estimated",
        rows.labels.class_names and tuple(rows.labels.class_names),
        rows.kind,
    )
    assessed = Assessment.of(evidence, probs)
    found = found | (_verified_findings(assessed, rows) if checks else {})
    final = calibrator_of("auto", Fitted(params, auto.with_findings(params, found, rows)), rows)
    warnings = (
        *_doubts(evidence, answers, plan),
        *_doubts_of_spelling(rows),
        *(doubts.about_data(rows) if checks else final.warnings),
    )
    return Audit(**vars(assessed), calibrator=final, rows=rows, warnings=warnings)


def _check_design(rows: HeldOut, plan: Any, random_sample: bool, same_model: bool) -> None:
    if plan is None:
        return
    if not isinstance(plan, Plan):
        raise TypeError(f"plan must come from plan_checks or load_plan, not {type(plan).__name__}.")
    if random_sample:
        raise TypeError(
            advice(
                lambda say: f"Pass {say.plan} or {say.random_sample}, not both: a plan is random."
            )
        )
    plan.check_made_for(rows, same_model=same_model)


def _checked_answers(verified_labels: Any, rows: HeldOut) -> Ints:
    if verified_labels is None:
        return np.full(rows.num_given, MISSING, np.int32)
    shape, names = (rows.num_given, rows.labels.num_classes), rows.labels.class_names
    return check_optional_labels(
        verified_labels, "verified_labels", *shape, scores_name=rows.kind, class_names=names
    )


def _sample(verified: Ints, plan: Plan | None, random_sample: bool) -> Checks | None:
    """The verified rows that were drawn at random, if any were."""
    if plan is not None and verified[plan.drawn].max() >= 0:
        return Checks.of(plan.strata.of_rows, plan.drawn, verified[plan.drawn])
    if not random_sample:
        return None
    if len(drawn := np.flatnonzero(verified >= 0)) < sampling.LEAST_CHECKS:
        raise ValueError(f"A random sample needs at least 2 verified rows, not {len(drawn)}.")
    return Checks.of(np.zeros(len(verified), np.intp), drawn, verified[drawn])


def _verified_findings(assessed: Assessment, rows: HeldOut) -> dict[str, Any]:
    """The calibrator's own summary must not contradict the audit."""
    top = np.concatenate([logits.argmax(axis=1) for _, logits in rows.blocks()])
    accuracy = Assessment(assessed.evidence, top, assessed.confidence).accuracy()
    names = "accuracy", "accuracy_at_low_noise", "accuracy_at_high_noise"
    rates = "noise_rate", "noise_rate_low", "noise_rate_high"
    found = dict(zip(names + rates, accuracy[:3] + assessed.noise_rate()[:3], strict=True))
    return found | {
        "noise_rate_without_assumptions": found["noise_rate"],
        "basis": "verified",
        "scores_are_decisions": False,
        "labels_seem_unrelated": False,
    }


def _doubts_of_spelling(rows: HeldOut) -> Iterator[str]:
    """Answers that contradict both the labels and the scores probably mean other classes."""
    checked = np.flatnonzero(rows.labels.verified >= 0)
    if len(checked) < _LEAST_ANSWERS_TO_DOUBT:
        return
    guesses = rows.labels.crowd.take(checked).majority(), rows.logits_of(checked).argmax(axis=1)
    shares = [np.mean(x == rows.labels.verified[checked]) for x in guesses]
    if max(shares) < np.clip(1.5 / rows.labels.num_classes, 0.1, 0.5):
        yield (
            "The answers agree with only {:.0%} of their labels and {:.0%} of their predictions. "
            "Check that they are for the right rows, and number the classes as the labels do."
        ).format(*shares)


def _doubts(evidence: Evidence, answers: Ints, plan: Plan | None) -> Iterator[str]:
    num_others = np.count_nonzero(answers[evidence.places] >= 0) - evidence.num_checked
    if num_left_out := np.count_nonzero(np.delete(answers, evidence.places) >= 0):
        yield f"{num_left_out:,} verified rows have no label or no weight, and were left out."
    if evidence.num_unanswered:
        yield (
            f"{evidence.num_unanswered:,} of the {len(evidence.checks.rows):,} planned checks have "
            "no answer. Each is taken at its worst, which widens every interval. Answer them all."
        )
    if plan is not None and evidence.basis == "estimated":
        yield "No planned check has an answer, so the figures are only estimated."
    if plan is not None and num_others:
        yield (
            f"{num_others:,} verified rows are not in the plan. They improve the calibrator, but "
            "are no part of the random sample."
        )
    elif num_others:
        yield advice(
            lambda say: (
                "The verified rows are not known to be a random sample, so the figures are only "
                f"estimated. Pass {say.plan}, or {say.random_sample} if they were drawn at random "
                "with equal chances."
            )
        )
