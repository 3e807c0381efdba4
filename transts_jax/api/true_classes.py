"""What a row's scores and its labels together say of its true class."""

import functools
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
from numpy.typing import ArrayLike, NDArray

from transts_jax.api.calibrator import Calibrator
from transts_jax.api.options import check_option
from transts_jax.api.storage import CORRECTORS
from transts_jax.calibrators.auto import labelling
from transts_jax.inputs.blocks import pad_block, padded_height, rows_per_block
from transts_jax.inputs.checks import Floats
from transts_jax.inputs.columns import in_class_order
from transts_jax.inputs.conversion import pick_kind
from transts_jax.inputs.layout import ClassAxis, Layout, lay_out
from transts_jax.inputs.votes import Crowd, check_optional_labels, check_votes

_LEAST_PADDED_ROWS = 512


@jax.jit
def _given_votes(probs: Any, votes: labelling.Votes, transition: Any, odds: Any) -> Any:
    chances, _ = labelling.row_chances(labelling.noise_of(transition, odds), votes)
    return labelling.true_class_probs(probs, chances)


def true_class_blocks(
    calibrator: Calibrator, probs: Floats, crowd: Crowd
) -> Iterator[tuple[slice, Floats]]:
    """Yields the place of each block of rows, and the chance of each true class there."""
    odds = calibrator.params.get("annotator_odds")
    if odds is not None and len(odds) != crowd.num_annotators:
        odds = None
    height = rows_per_block(probs.shape[1] * crowd.labels.shape[1])
    for start in range(0, len(probs), height):
        place = slice(start, start + height)
        block, votes = probs[place], labelling.Votes(*crowd.take(place)[:2])
        size = min(padded_height(len(block), block.shape[1], _LEAST_PADDED_ROWS), height)
        padded = jax.tree.map(functools.partial(pad_block, height=size), (block, votes))
        yield place, np.asarray(_given_votes(*padded, calibrator.transition, odds))[: len(block)]


def _inferred(
    calibrator: Calibrator, logits: Any, probs: Any, labels: Any, class_axis: ClassAxis, mask: Any
) -> tuple[Floats, NDArray[np.intp], Layout]:
    """The chances and the top class of every row, which mean nothing under the mask."""
    if calibrator.method in CORRECTORS:
        raise TypeError("For NPC, pass corrector.calibrator and corrector.uncapped_logits(...).")
    if calibrator.transition is None:
        raise ValueError(
            f"This {calibrator.method!r} calibrator takes its labels as true. Fit one with "
            "method='auto', or with transition=."
        )
    kind, values = pick_kind(logits, probs)
    values = in_class_order(values, kind, calibrator.class_names)
    table, layout = lay_out(values, kind, class_axis, mask)
    logits, probs = (table, None) if kind == "logits" else (None, table)
    ignored = None if layout.kept is None else ~layout.kept
    where: dict[str, Any] = {
        "scores_name": kind,
        "class_names": calibrator.label_names,
        "ignored": ignored,
    }
    with layout.naming_positions():
        result = calibrator.predict_proba(logits, probs=probs, mask=layout.kept)
        crowd = check_votes(layout.rows(labels, "labels"), len(table), result.shape[1], **where)
    top = result.argmax(axis=1)
    for place, block in true_class_blocks(calibrator, result, crowd):
        result[place] = block
    return result, top, layout


def infer_classes(
    calibrator: Calibrator,
    logits: ArrayLike | None = None,
    labels: ArrayLike | None = None,
    *,
    probs: ArrayLike | None = None,
    class_axis: ClassAxis = None,
    mask: ArrayLike | None = None,
) -> Floats:
    """Returns the chance of each true class given a row's scores and its labels, shape (N, K).

    Use it to rank suspect labels, or in place of a majority vote.

    Args:
        calibrator: One that knows the noise, such as `auto`'s.
        logits: The uncalibrated scores, or pass `probs=`.
        labels: Shape (N,), or (N, annotators), with -1 where there is none. Each annotator's own
            skill counts if there are as many columns as in the fit.
        class_axis, mask: As for `Calibrator.predict_proba`.
    """
    chances, _, layout = _inferred(calibrator, logits, probs, labels, class_axis, mask)
    return layout.restore(chances if layout.kept is None else chances[layout.kept])


def propose_checks(
    calibrator: Calibrator,
    logits: ArrayLike | None = None,
    labels: ArrayLike | None = None,
    *,
    probs: ArrayLike | None = None,
    class_axis: ClassAxis = None,
    mask: ArrayLike | None = None,
    num_rows: int = 100,
    verified_labels: ArrayLike | None = None,
    seed: int = 0,
) -> NDArray[np.intp]:
    """Returns the indices of the rows to verify next: those whose true class is most in doubt.

    Rows are drawn in proportion to the standard deviation of whether their top class is right,
    given their scores and labels. `auto` conditions on both, so the choice does not bias it.
    The chosen rows are no sample of the data: do not read an accuracy off them.

    Args:
        calibrator, logits, labels, probs: As for `infer_classes`.
        class_axis, mask: Likewise. The indices are then into `labels.reshape(-1)`.
        num_rows: How many to propose. The first of them are a valid proposal too.
        verified_labels: What is already known, with -1 elsewhere. Those rows are left out.
        seed: For the draw.
    """
    num_rows, seed = check_option("num_rows", num_rows, 0), check_option("seed", seed, 0)
    chances, top, layout = _inferred(calibrator, logits, probs, labels, class_axis, mask)
    right = chances[np.arange(len(top)), top].astype(float)
    # The floor leaves every row a chance, in case the calibrator is sure and wrong.
    priority = np.sqrt(np.maximum(right * (1 - right), 1e-3))
    order = np.argsort(np.random.default_rng(seed).exponential(size=len(top)) / priority)
    if layout.kept is not None:
        order = order[layout.kept[order]]
    if verified_labels is not None:
        known = check_optional_labels(
            layout.rows(verified_labels, "verified_labels"),
            "verified_labels",
            *chances.shape,
            scores_name="labels",
            class_names=calibrator.label_names,
            ignored=None if layout.kept is None else ~layout.kept,
        )
        order = order[known[order] < 0]
    return order[:num_rows]
