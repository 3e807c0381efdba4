"""An audit in plain words and in cells: how good the model is, what to automate, and what next."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from transts_jax.api import Estimate
from transts_jax.comparison.overview import ENOUGH_REACH, Overview

THRESHOLD_HEADINGS = (
    "Precision wanted %",
    "Least confidence",
    "Rows accepted %",
    "Their accuracy %",
)
SLICE_HEADINGS = ("Slice", "Rows", "Checked", "Accuracy %", "Wrong labels %")
CLASS_HEADINGS = ("Class", "Precision %", "Recall %")
# In the order in which they are tried for the opening sentence.
_HEADLINE_PRECISIONS = (0.95, 0.9, 0.8)
_NOTABLE_GAIN, _LEAST_NARROWING = 0.005, 0.9


def in_words(estimate: Estimate) -> str:
    """A share with its interval, for a sentence."""
    return f"{estimate.value:.1%} ({estimate.low:.1%} to {estimate.high:.1%})"


def in_cell(estimate: Estimate) -> str:
    """The same, under a heading that ends in %."""
    if np.isnan(estimate.value):
        return ""
    return "{:.1f} ({:.1f}–{:.1f})".format(*(100 * x for x in estimate[:3]))


def about_evidence(found: Overview) -> str:
    """What the figures rest on."""
    if not found.is_verified:
        return (
            "That is estimated from the noisy labels, which cannot show mistakes that the model "
            "shares with its annotators."
        )
    if found.num_checked == found.num_rows:
        return f"That is verified by the true class of all {found.num_rows:,} rows."
    return (
        f"That is verified by {found.num_checked:,} of the {found.num_rows:,} rows, drawn at "
        "random and checked, and holds however the other labels go wrong."
    )


def about_model(found: Overview) -> str:
    """The model's accuracy, and its evidence."""
    verb = "is" if found.is_verified else "seems"
    words = (
        f"The model {verb} right in {in_words(found.accuracy)} of the rows. {about_evidence(found)}"
    )
    if abs(found.calibrated_accuracy.value - found.accuracy.value) < _NOTABLE_GAIN:
        return words
    return (
        f"{words} Calibration by {found.method} changes some predictions, which takes the accuracy "
        f"to {in_words(found.calibrated_accuracy)}."
    )


def about_automation(found: Overview) -> str:
    """The strictest usual precision that some threshold reaches."""
    precision = next((x for x in _HEADLINE_PRECISIONS if found.cutoffs[x].share), None)
    if precision is None:
        precision = _HEADLINE_PRECISIONS[-1]
        evidence = "checks" if found.is_verified else "noisy labels"
        more = found.cutoffs[precision].more_checks
        remedy = f" About {more:,} more checks would probably allow one." if more else ""
        return (
            f"Nothing can be automated yet: the {evidence} cannot show that any threshold reaches "
            f"a precision of {precision:.0%}.{remedy}"
        )
    cutoff, share, *_ = found.cutoffs[precision]
    rows = "every row"
    if cutoff:
        rows = (
            f"the {share:.0%} of rows whose confidence by {found.method} is at least {cutoff:.4f}"
        )
    only = " That cutoff holds only for the calibrator that was fitted here."
    if found.is_of_audit:
        only = (
            " That cutoff holds only for the calibrator that transts audit --out saves, given the "
            "same table and answers."
        )
    only *= cutoff != 0
    if found.is_verified:
        return (
            f"You can accept {rows}. At least {precision:.0%} of those predictions are right, "
            f"verified at the {found.level:.0%} level.{only}"
        )
    return (
        f"Perhaps you can accept {rows}. At least {precision:.0%} of those predictions seem right, "
        f"but that is an estimate and no guarantee.{only}"
    )


def about_next_step(found: Overview) -> str:
    """Which checks are worth making. Empty if there are none to make."""
    if found.num_unanswered:
        return f"Answer the {found.num_unanswered:,} open checks, which now count at their worst."
    if found.next_checks is None:
        return (
            "No more checks are needed."
            if found.num_checked < found.num_rows and found.is_verified
            else ""
        )
    (count, reach), ends = (
        found.next_checks,
        f"{found.accuracy.low:.0%} to {found.accuracy.high:.0%}",
    )
    least_reach = _LEAST_NARROWING * (found.accuracy.high - found.accuracy.low) / 2
    if found.is_verified and reach > max(least_reach, ENOUGH_REACH):
        return "More checks would hardly narrow the accuracy's range. That takes a larger table."
    if found.is_verified:
        return (
            f"Check {count:,} more rows to narrow the accuracy's range, now {ends}, to about "
            f"±{100 * reach:.1f} points. Draw them as before, which for a plan means transts plan "
            "--extend."
        )
    return (
        f"Check the true class of {count:,} rows, to replace the estimate of {ends} by a verified "
        f"range of about ±{100 * reach:.1f} points. The command transts plan --rows {count} "
        "chooses them."
    )


def opening(found: Overview) -> dict[str, str]:
    """The answers to the first questions of someone who must decide."""
    answers = {
        "How good is the model?": about_model(found),
        "What can be automated?": about_automation(found),
        "What is the next step?": about_next_step(found),
    }
    return {question: answer for question, answer in answers.items() if answer}


def threshold_rows(found: Overview) -> list[list[str]]:
    """The cells under `THRESHOLD_HEADINGS`."""
    rows = []
    for precision, (cutoff, share, estimate, more) in found.cutoffs.items():
        cells = [f"about {more:,} more checks" if more else "none", "0.0", ""]
        if cutoff is not None and estimate is not None:
            cells = [f"{cutoff:.4f}", f"{100 * share:.1f}", f"{100 * estimate:.1f}"]
        rows.append([f"{100 * precision:.0f}", *cells])
    return rows


def slice_rows(found: Overview) -> list[list[str]]:
    """The cells under `SLICE_HEADINGS`."""
    return [
        [
            "(blank)" if x.name is None else str(x.name),
            *(f"{x.num_rows:,}", f"{x.num_checked:,}", in_cell(x.accuracy), in_cell(x.noise_rate)),
        ]
        for x in found.slices
    ]


def class_rows(
    precision: Mapping[Any, Estimate], recall: Mapping[Any, Estimate]
) -> list[list[str]]:
    """The cells under `CLASS_HEADINGS`."""
    return [[str(name), in_cell(x), in_cell(recall[name])] for name, x in precision.items()]


def about_gap(gap: Estimate, other: str) -> str:
    """Which of two models is the more accurate, if the evidence shows it."""
    value, low, high = (100 * x for x in gap[:3])
    verdict = "The evidence does not show which is better."
    if low > 0 or high < 0:
        verb = "is" if gap.basis == "verified" else "seems"
        verdict = f"It {verb} the {'more' if low > 0 else 'less'} accurate of the two."
    return (
        f"The model's accuracy differs from that of {other} by {value:+.1f} points "
        f"({low:+.1f} to {high:+.1f}, {gap.basis}). {verdict}"
    )
