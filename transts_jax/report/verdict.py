"""A comparison in plain words."""

import textwrap

from transts_jax.api import Calibrator
from transts_jax.report import table
from transts_jax.report.comparison import UNCALIBRATED, Comparison, Result
from transts_jax.report.corrections import CHANGE_HEADINGS

_NOTABLE_GAP = 0.01


def correction_caveat(noise: Calibrator) -> str:
    """Says that the metrics were corrected for the noise that a fit of `auto` holds."""
    found = noise.diagnostics
    source = f"by the estimator {found['estimator']}" if "estimator" in found else "as given"
    if "noise_rate_low" in found:
        source = (
            f"{found['noise_rate_low']:.0%} to {found['noise_rate_high']:.0%} by auto's estimate, "
            "which favours auto itself"
        )
    return (
        "The labels are taken as noisy, so these figures are noise-corrected estimates of those on "
        f"clean labels. All use one matrix with {found['noise_rate']:.0%} noise ({source})."
    )


def caveats(comparison: Comparison) -> list[str]:
    """What a reader must know before trusting the figures."""
    noise = comparison.correction
    return [correction_caveat(noise), *noise.diagnostics["warnings"]] if noise else []


def _percent(result: Result, name: str) -> str:
    value, low, high = (result.metrics[name + end] for end in ("", "_low", "_high"))
    return f"{value:.1%} (range {low:.1%} to {high:.1%})"


def _about_confidence(before: Result) -> str:
    assert before.curves is not None
    claimed, accuracy = before.curves.mean_confidence, before.metrics["accuracy"]
    gap = claimed - accuracy
    lean = "right on average"
    if abs(gap) > _NOTABLE_GAP:
        lean = "over-confident" if gap > 0 else "under-confident"
    return (
        f"On the held-out rows the model claims {claimed:.1%} on average and is right in "
        f"{accuracy:.1%}, so it is {lean}. Its calibration error (ECE) is "
        f"{_percent(before, 'ece')}."
    )


def _advice(comparison: Comparison) -> str:
    chosen, scored = comparison.recommended, comparison.by_method
    plain = scored.get("temperature")
    method, through_noise, _ = chosen.method.partition("+noise")
    estimated = comparison.findings and "noise_rate_low" in comparison.findings.diagnostics
    flags = "--transition auto" if estimated else "the same --noise-rate or --transition"
    how = f", through the noise (for transts fit, {flags})" if through_noise else ""
    advice = f"Use {method}{how}. It brings the ECE to {_percent(chosen, 'ece')}."
    if chosen.method == UNCALIBRATED:
        advice = "Keep the scores as they are: no method here improves clearly on them."
    elif chosen.corrects_classes:
        advice = (
            f"Use {method}. It raises the accuracy to {_percent(chosen, 'accuracy')}, with an ECE "
            f"of {_percent(chosen, 'ece')}."
        )
        if not method.endswith("+auto"):
            advice += " Its confidence is not calibrated."
    elif any(x.usable and x.metrics["ece"] < chosen.metrics["ece"] for x in scored.values()):
        advice += " The methods with a lower ECE are within chance of it, or worse in other ways."
    if plain and plain.metrics["ece_low"] > chosen.metrics["ece_high"]:
        advice += f" Plain temperature scaling would leave an ECE of {plain.metrics['ece']:.1%}."
    return advice


def verdict(comparison: Comparison) -> dict[str, str]:
    """Returns the answers to the reader's first questions."""
    answers = {}
    if comparison.clean_labels or comparison.findings:
        found = comparison.findings and comparison.findings.diagnostics["summary"]
        answers["How noisy are the labels?"] = found or "The labels were declared clean."
    return answers | {
        "How far off is the confidence?": _about_confidence(comparison.by_method[UNCALIBRATED]),
        "What should be used?": _advice(comparison),
    }


def print_words(text: str) -> None:
    """Prints a paragraph on standard output."""
    print(textwrap.fill(text, 100, break_long_words=False, break_on_hyphens=False))


def print_comparison(comparison: Comparison) -> None:
    """Prints the caveats, the table and the verdict on standard output."""
    for caveat in caveats(comparison):
        print_words(caveat)
    table.print_table(comparison.results, comparison.title)
    if found := comparison.corrections:
        print()
        table.print_cells(CHANGE_HEADINGS, found.change_rows(), f"What {found.method} changed")
        print_words(" ".join(found.findings()))
    for answer in verdict(comparison).values():
        print()
        print_words(answer)
