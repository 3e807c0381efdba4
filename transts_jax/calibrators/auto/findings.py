"""What `auto` found about the labels: as typed data, as it is stored, and in words."""

import dataclasses
import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from transts_jax.calibrators.auto import labelling
from transts_jax.calibrators.auto.confidence import calibrate
from transts_jax.calibrators.method import Params
from transts_jax.core.problems import advice
from transts_jax.inputs import blocks
from transts_jax.inputs.checks import Floats
from transts_jax.inputs.held_out import HeldOut
from transts_jax.inputs.votes import Crowd

_NUM_PAIRS, _NUM_SUSPECTS = 5, 20
# Below these, a finding is not worth a sentence.
_NOTABLE_RATE, _NOTABLE_PAIR = 0.01, 0.05
# A confidence that may be off by this much, or so wide a range of rates, is worth a warning.
_RISKY_GAP, _WIDE_RANGE = 0.04, 0.3
_LEARNT_MISTAKES = (
    "Wrong labels that the model has learnt to repeat cannot be seen without verified rows, so "
    "there may be more."
)
# The share of the way from chance to full agreement below which the range is not to be trusted.
_WEAK_AGREEMENT = 0.25


class NoiseRange(NamedTuple):
    """How sure an estimated noise rate is, and the model's accuracy at each end of its range."""

    noise_rate_low: float
    noise_rate_high: float
    accuracy_at_low_noise: float
    accuracy_at_high_noise: float
    noise_rate_without_assumptions: float


class ConfusedPair(NamedTuple):
    """The share of a true class that gets one wrong label."""

    true_class: str | int
    label: str | int
    rate: float


class WrongLabel(NamedTuple):
    """A row whose label is probably wrong. `row` is its index, or what its table calls it."""

    row: Any
    label: str | int
    likely_class: str | int
    chance_wrong: float


@dataclasses.dataclass(frozen=True)
class Findings:
    """What a fit of `auto` says of the labels. Its `diagnostics` store the fields by these names.

    Attributes:
        noise_rate: The share of wrong labels.
        accuracy: How often the top class is the true one.
        agreement: How often the top class is the label.
        range: None if the noise was given, and not estimated.
        confused_pairs: The commonest mistakes in the labels.
        likely_wrong_labels: The rows whose labels are the least probable.
        share_changed: The share of the rows whose predicted class the calibrator changes.
    """

    noise_rate: float
    accuracy: float
    agreement: float
    range: NoiseRange | None
    confused_pairs: Sequence[ConfusedPair]
    likely_wrong_labels: Sequence[WrongLabel]
    share_changed: float = 0.0

    @classmethod
    def of(cls, stored: Mapping[str, Any]) -> "Findings | None":
        """Reads them from a fit's diagnostics. Those of most methods hold none."""
        try:
            is_estimated = set(NoiseRange._fields) <= set(stored)
            return cls(
                stored["noise_rate"],
                stored["accuracy"],
                stored["agreement"],
                NoiseRange(*(stored[name] for name in NoiseRange._fields))
                if is_estimated
                else None,
                [ConfusedPair(**pair) for pair in stored["confused_pairs"]],
                [WrongLabel(**row) for row in stored["likely_wrong_labels"]],
                stored.get("share_changed", 0.0),
            )
        except KeyError:
            return None

    @property
    def summary(self) -> str:
        """The findings in a few sentences."""
        parts = self.about_noise, self.about_accuracy, self.about_pairs, self.about_changes
        return " ".join(filter(None, parts))

    @property
    def about_noise(self) -> str:
        """The share of wrong labels, and what cannot be known of it."""
        rate, ends = self.noise_rate, self.range
        if ends is None:
            return f"By what was given, {rate:.0%} of the labels are wrong."
        low, high = ends.noise_rate_low, ends.noise_rate_high
        if high < _NOTABLE_RATE:
            words = "The labels may be clean: under 1% of them seem wrong."
        elif low < _NOTABLE_RATE:
            words = f"The labels may be clean, or up to {high:.0%} of them may be wrong."
        else:
            words = f"About {rate:.0%} of the labels seem wrong (range {low:.0%} to {high:.0%})."
        return f"{words} {_LEARNT_MISTAKES}"

    @property
    def about_accuracy(self) -> str:
        """How often the model is right, and how that depends on the noise."""
        words = (
            f"The model's prediction matches {self.agreement:.0%} of the labels. Allowing for "
            f"wrong ones, it is right in about {self.accuracy:.0%} of the rows."
        )
        if (ends := self.range) is None:
            return words
        first, last = f"{ends.accuracy_at_low_noise:.0%}", f"{ends.accuracy_at_high_noise:.0%}"
        if first == last:
            return f"{words} That hardly depends on the exact share of wrong labels."
        fewer = "the labels are clean" if ends.noise_rate_low < _NOTABLE_RATE else "fewer are wrong"
        return (
            f"{words} That could be as low as {first} if {fewer}, or as high as {last} if about "
            f"{ends.noise_rate_high:.0%} are wrong. The calibrated confidence is uncertain by as "
            "much."
        )

    @property
    def about_pairs(self) -> str:
        """The commonest wrong labels, unless there may be none."""
        pairs = [x for x in self.confused_pairs[:3] if x.rate >= _NOTABLE_PAIR]
        if not pairs or (self.range and self.range.noise_rate_low < _NOTABLE_RATE):
            return ""
        listed = (f"{x.true_class} as {x.label} ({x.rate:.0%})" for x in pairs)
        return f"The classes most often mislabelled are {', '.join(listed)}."

    @property
    def about_changes(self) -> str:
        """That the predicted class can change, if it can."""
        if not self.share_changed:
            return ""
        return (
            "The scores clearly favour some classes too much. The calibrator corrects that, so "
            f"the predicted class can change, and does in {self.share_changed:.1%} of these rows."
        )


def doubts(diagnostics: Params, num_classes: int) -> Iterator[str]:
    """Warns if the data leave the noise rate open."""
    found = Findings.of(diagnostics)
    if found is None or found.range is None:
        return
    low, high = found.range.noise_rate_low, found.range.noise_rate_high
    excess = found.accuracy - found.range.accuracy_at_low_noise
    if diagnostics.get("labels_seem_unrelated"):
        doubt = (
            "The labels seem unrelated to the scores, so these rows cannot tell label noise from "
            "the model's mistakes, and the labels were taken as clean. Check that they belong to "
            "these rows."
        )
    elif diagnostics.get("scores_are_decisions"):
        doubt = (
            "The scores are hard decisions, all equally sure, so nothing can be known of the "
            "label noise, and the labels were taken as clean. Use the model's probabilities."
        )
    elif low < _NOTABLE_RATE and excess > _RISKY_GAP:
        doubt = (
            f"The labels may be clean, or up to {high:.0%} of them may be wrong. If they are "
            f"clean, the calibrated confidence is about {100 * excess:.0f} points too high."
        )
    elif high - low > _WIDE_RANGE:
        doubt = (
            f"These rows cannot tell label noise from the model's mistakes: from {low:.0%} to "
            f"{high:.0%} of the labels may be wrong."
        )
    elif found.noise_rate > _NOTABLE_PAIR and _is_weak(found.agreement, num_classes):
        doubt = (
            f"The top class matches only {found.agreement:.0%} of the labels. With so weak a "
            "link, the model's mistakes tend to be counted as label noise."
        )
    else:
        return
    yield advice(lambda say: f"{doubt} To settle it, pass {say.verified} or {say.noise_rate}.")


def _is_weak(agreement: float, num_classes: int) -> bool:
    return (num_classes * agreement - 1) / (num_classes - 1) < _WEAK_AGREEMENT


def confused_pairs(transition: Floats, names: Sequence[Any]) -> list[ConfusedPair]:
    """The largest entries off the matrix's diagonal."""
    wrong = np.array(transition)
    np.fill_diagonal(wrong, 0)
    largest = np.argsort(-wrong, axis=None, kind="stable")[:_NUM_PAIRS]
    return [
        ConfusedPair(names[true], names[label], wrong[true, label])
        for true, label in zip(*np.unravel_index(largest, wrong.shape), strict=True)
        if wrong[true, label] > 0
    ]


_given_votes = jax.jit(labelling.true_class_probs)


def true_class_blocks(
    params: Params, probs: Floats, crowd: Crowd
) -> Iterator[tuple[slice, Floats]]:
    """Yields the place of each block of rows, and each true class's chance given its labels."""
    odds = params.get("annotator_odds")
    if odds is not None and len(odds) != crowd.num_annotators:
        odds = None
    height = blocks.rows_per_block(probs.shape[1] * crowd.labels.shape[1])
    for start in range(0, len(probs), height):
        place = slice(start, start + height)
        block, votes = probs[place], labelling.Votes(*crowd.take(place)[:2])
        size = min(
            blocks.padded_height(len(block), block.shape[1], blocks.LEAST_ROWS_TO_FIT), height
        )
        padded = jax.tree.map(functools.partial(blocks.pad_block, height=size), (block, votes))
        yield place, np.asarray(_given_votes(*padded, params["transition"], odds))[: len(block)]


def likely_wrong_labels(params: Params, rows: HeldOut, names: Sequence[Any]) -> list[WrongLabel]:
    """The rows whose majority label is the likeliest to be wrong."""
    crowd, verified = rows.labels.crowd, rows.labels.verified
    labels = crowd.majority()
    chance_right, likeliest = np.empty(len(labels), np.float32), np.empty(len(labels), np.intp)
    for outer, logits in rows.blocks():
        probs = blocks.apply_padded(functools.partial(calibrate, params), logits)
        for place, block in true_class_blocks(params, probs, crowd.take(outer)):
            chance_right[outer][place] = block[np.arange(len(block)), labels[outer][place]]
            likeliest[outer][place] = block.argmax(axis=1)
    chance_right = np.where(verified < 0, chance_right, verified == labels)
    likeliest = np.where(verified < 0, likeliest, verified)
    suspects = np.flatnonzero((labels >= 0) & (chance_right < 0.5) & (likeliest != labels))
    suspects = suspects[np.argsort(chance_right[suspects], kind="stable")[:_NUM_SUSPECTS]]
    return [
        WrongLabel(rows.places[x], names[labels[x]], names[likeliest[x]], 1 - chance_right[x])
        for x in suspects
    ]
