"""What `auto` found about the labels, as data and in plain words."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from transts_jax.api.calibrator import Calibrator
from transts_jax.api.true_classes import true_class_blocks
from transts_jax.inputs.blocks import rows_per_block
from transts_jax.inputs.checks import Floats, Ints
from transts_jax.inputs.votes import Crowd

_NUM_PAIRS, _NUM_SUSPECTS = 5, 20
# Below these, a finding is not worth a sentence.
_NOTABLE_RATE, _NOTABLE_PAIR = 0.02, 0.05
_WIDE_RANGE = 0.25
# The share of the way from chance to full agreement below which the range is not to be trusted.
_WEAK_AGREEMENT = 0.25


def _name(calibrator: Calibrator, index: Any) -> str | int:
    return calibrator.class_names[index] if calibrator.class_names else int(index)


def confused_pairs(calibrator: Calibrator) -> list[dict[str, Any]]:
    """The largest entries off the matrix's diagonal."""
    wrong = np.array(calibrator.transition)
    np.fill_diagonal(wrong, 0)
    largest = np.argsort(-wrong, axis=None, kind="stable")[:_NUM_PAIRS]
    return [
        {
            "true_class": _name(calibrator, true),
            "label": _name(calibrator, label),
            "rate": wrong[true, label],
        }
        for true, label in zip(*np.unravel_index(largest, wrong.shape), strict=True)
        if wrong[true, label] > 0
    ]


def likely_wrong_labels(
    calibrator: Calibrator, table: Floats, rows: NDArray[np.intp], crowd: Crowd, verified: Ints
) -> list[dict[str, Any]]:
    """Of the given rows of the table, those whose majority label is the likeliest to be wrong."""
    labels = crowd.majority()
    chance_right, likeliest = np.empty(len(rows), np.float32), np.empty(len(rows), np.intp)
    height = rows_per_block(calibrator.num_classes)
    for start in range(0, len(rows), height):
        outer = slice(start, start + height)
        probs = calibrator.predict_proba(**{calibrator.kind: table[rows[outer]]})
        for place, block in true_class_blocks(calibrator, probs, crowd.take(outer)):
            chance_right[outer][place] = block[np.arange(len(block)), labels[outer][place]]
            likeliest[outer][place] = block.argmax(axis=1)
    chance_right = np.where(verified < 0, chance_right, verified == labels)
    likeliest = np.where(verified < 0, likeliest, verified)
    suspects = np.flatnonzero((labels >= 0) & (chance_right < 0.5) & (likeliest != labels))
    suspects = suspects[np.argsort(chance_right[suspects], kind="stable")[:_NUM_SUSPECTS]]
    return [
        {
            "row": rows[index],
            "label": _name(calibrator, labels[index]),
            "likely_class": _name(calibrator, likeliest[index]),
            "chance_wrong": 1 - chance_right[index],
        }
        for index in suspects
    ]


def summary(found: Mapping[str, Any]) -> Iterator[str]:
    """A few sentences, given the diagnostics."""
    rate, accuracy = found["noise_rate"], found["accuracy"]
    agreement = f"The top class matches {found['agreement']:.0%} of the labels"
    if "noise_rate_low" not in found:
        yield f"By what was given, {rate:.0%} of the labels are wrong."
        yield f"{agreement}, and is right in about {accuracy:.0%} of the rows."
    else:
        low, high = found["noise_rate_low"], found["noise_rate_high"]
        if low == 0:
            yield f"The labels may be clean: at most {high:.0%} of them seem wrong."
        else:
            yield f"About {rate:.0%} of the labels seem wrong (range {low:.0%} to {high:.0%})."
        first, last = (f"{found[f'accuracy_at_{end}_noise']:.0%}" for end in ("low", "high"))
        change = f"stays at {first}" if first == last else f"moves from {first} to {last}"
        yield (
            f"{agreement}, and is right in about {accuracy:.0%} of the rows. Across the range, "
            f"that share, and with it the calibrated confidence, {change}."
        )
        if (unassuming := found["noise_rate_without_assumptions"]) < rate - _NOTABLE_RATE:
            yield (
                "This assumes that the model's mistakes lie near its decision boundaries. The "
                f"labels alone would suggest {unassuming:.0%} noise."
            )
    if pairs := [x for x in found["confused_pairs"][:3] if x["rate"] >= _NOTABLE_PAIR]:
        listed = (f"{x['true_class']} as {x['label']} ({x['rate']:.0%})" for x in pairs)
        yield f"The classes most often mislabelled are {', '.join(listed)}."


def doubts(found: Mapping[str, Any], num_classes: int) -> Iterator[str]:
    """Warns if the data leave the noise rate open."""
    low, high = found.get("noise_rate_low", 0), found.get("noise_rate_high", 0)
    if high - low > _WIDE_RANGE:
        yield (
            f"These rows cannot tell label noise from the model's mistakes: from {low:.0%} to "
            f"{high:.0%} of the labels may be wrong. Check that the labels belong to these rows, "
            "or add rows, verified labels or a known noise rate."
        )
    elif high and (num_classes * found["agreement"] - 1) / (num_classes - 1) < _WEAK_AGREEMENT:
        yield (
            f"The top class matches only {found['agreement']:.0%} of the labels. With so weak a "
            "link, the model's mistakes tend to be counted as label noise. Pass verified labels "
            "or a known noise rate."
        )
