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
from transts_jax.inputs import blocks
from transts_jax.inputs.checks import Floats
from transts_jax.inputs.held_out import HeldOut
from transts_jax.inputs.votes import Crowd

_NUM_PAIRS, _NUM_SUSPECTS = 5, 20
# Below these, a finding is not worth a sentence.
_NOTABLE_RATE, _NOTABLE_PAIR = 0.02, 0.05
_WIDE_RANGE = 0.25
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
    """

    noise_rate: float
    accuracy: float
    agreement: float
    range: NoiseRange | None
    confused_pairs: Sequence[ConfusedPair]
    likely_wrong_labels: Sequence[WrongLabel]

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
            )
        except KeyError:
            return None

    @property
    def summary(self) -> str:
        """The findings in a few sentences."""
        return " ".join(self._sentences())

    def _sentences(self) -> Iterator[str]:
        rate, ends = self.noise_rate, self.range
        if ends is None:
            yield f"By what was given, {rate:.0%} of the labels are wrong."
        elif ends.noise_rate_low == 0:
            yield f"The labels may be clean: at most {ends.noise_rate_high:.0%} of them seem wrong."
        else:
            yield (
                f"About {rate:.0%} of the labels seem wrong (range {ends.noise_rate_low:.0%} to "
                f"{ends.noise_rate_high:.0%})."
            )
        yield (
            f"The model's prediction matches {self.agreement:.0%} of the labels. Allowing for the "
            f"wrong ones, it is right in about {self.accuracy:.0%} of the rows."
        )
        if ends is not None:
            yield from _about_range(rate, ends)
        if pairs := [x for x in self.confused_pairs[:3] if x.rate >= _NOTABLE_PAIR]:
            listed = (f"{x.true_class} as {x.label} ({x.rate:.0%})" for x in pairs)
            yield f"The classes most often mislabelled are {', '.join(listed)}."


def _about_range(rate: float, ends: NoiseRange) -> Iterator[str]:
    first, last = f"{ends.accuracy_at_low_noise:.0%}", f"{ends.accuracy_at_high_noise:.0%}"
    if first == last:
        yield "That accuracy hardly depends on the exact share of wrong labels."
    else:
        yield (
            f"That accuracy could be as low as {first} if fewer labels are wrong, or as high as "
            f"{last} if more are. The calibrated confidence is uncertain by as much."
        )
    if ends.noise_rate_without_assumptions < rate - _NOTABLE_RATE:
        yield (
            "This assumes that the model makes its mistakes where two classes score almost alike. "
            f"The labels alone would suggest {ends.noise_rate_without_assumptions:.0%} noise."
        )


def doubts(diagnostics: Params, num_classes: int) -> Iterator[str]:
    """Warns if the data leave the noise rate open."""
    found = Findings.of(diagnostics)
    if found is None or found.range is None:
        return
    low, high = found.range.noise_rate_low, found.range.noise_rate_high
    if high - low > _WIDE_RANGE:
        yield (
            f"These rows cannot tell label noise from the model's mistakes: from {low:.0%} to "
            f"{high:.0%} of the labels may be wrong. Check that the labels belong to these rows, "
            "or add rows, verified labels or a known noise rate."
        )
    elif (num_classes * found.agreement - 1) / (num_classes - 1) < _WEAK_AGREEMENT:
        yield (
            f"The top class matches only {found.agreement:.0%} of the labels. With so weak a "
            "link, the model's mistakes tend to be counted as label noise. Pass verified labels "
            "or a known noise rate."
        )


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


@jax.jit
def _given_votes(probs: Any, votes: labelling.Votes, transition: Any, odds: Any) -> Any:
    chances, _ = labelling.row_chances(labelling.noise_of(transition, odds), votes)
    return labelling.true_class_probs(probs, chances)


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
