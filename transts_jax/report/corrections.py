"""What NPC changed, and what that says of the noise and the labels."""

import base64
import csv
import dataclasses
import io
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from transts_jax import correction
from transts_jax.core.files import PathLike, write_text
from transts_jax.inputs.checks import Floats
from transts_jax.inputs.text_files import guard_formula
from transts_jax.scores import Scores

NUM_SUSPECTS_SHOWN = 24
CHANGE_HEADINGS = ("Rows", "Still wrong", "Fixed", "Broken", "Still right")


class Suspect(NamedTuple):
    """A training row whose label is not the corrected class."""

    row: str
    label: str
    corrected_class: str
    label_prob: float
    corrected_prob: float


@dataclasses.dataclass(frozen=True, eq=False)
class Corrections:
    """The analyses of one form of NPC.

    Attributes:
        changes: By the rows that were counted.
        transitions: The noise, by how it was found.
        transition_errors: The mean squared error of each, if the true matrix is known.
        suspects: The most suspect first.
        pictures: Images of the first suspects, in their order.
        share_truly_wrong: Of the suspects' labels, if the clean ones are known.
    """

    method: str
    changes: Mapping[str, correction.Changes]
    transitions: Mapping[str, Floats]
    transition_errors: Mapping[str, float]
    suspects: Sequence[Suspect] = ()
    pictures: Sequence[NDArray[np.uint8]] = ()
    share_truly_wrong: float | None = None

    def change_rows(self) -> list[list[str]]:
        """The cells under `CHANGE_HEADINGS`."""
        return [[rows, *(f"{x:,}" for x in counts)] for rows, counts in self.changes.items()]

    def findings(self) -> Iterator[str]:
        """The rest, in sentences."""
        for how, error in self.transition_errors.items():
            yield f"The noise matrix {how} has a mean squared error of {error:.2g}."
        if self.suspects:
            share = self.share_truly_wrong
            truth = "" if share is None else f", of which {share:.1%} are in fact wrong"
            yield f"It doubts {len(self.suspects):,} training labels{truth}."

    def gallery(self) -> list[tuple[Suspect, str | None]]:
        """The first suspects, each with its image as a data URI if there is one."""
        sources = dict(enumerate(map(_data_uri, self.pictures)))
        return [(x, sources.get(rank)) for rank, x in enumerate(self.suspects[:NUM_SUSPECTS_SHOWN])]

    def write_suspects(self, path: PathLike) -> None:
        """Writes all the suspects as CSV."""
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        writer.writerow(Suspect._fields)
        for suspect in self.suspects:
            writer.writerow([*map(guard_formula, suspect[:3]), *(f"{x:.4f}" for x in suspect[3:])])
        write_text(path, text.getvalue())


def _data_uri(pixels: NDArray[np.uint8]) -> str:
    from matplotlib.image import imsave

    png = io.BytesIO()
    imsave(png, pixels if pixels.shape[2] == 3 else pixels[..., [0, 0, 0]], format="png")
    return "data:image/png;base64," + base64.b64encode(png.getvalue()).decode()


def analyse(
    method: str,
    scores: Scores,
    corrected_train: Floats,
    corrected_test_classes: NDArray[np.intp],
    predicted_and_true: Floats,
    *,
    row_names: Any = None,
    pictures: Mapping[int, NDArray[np.uint8]] | None = None,
) -> Corrections:
    """Compares a classifier's scores with NPC's probabilities and classes, as far as is known."""
    test = "Test, by its noisy labels" if scores.test_labels_noisy else "Test"
    before = scores.test_logits.argmax(axis=1)
    changes = {test: correction.count_changes(before, corrected_test_classes, scores.test_labels)}
    labels, clean, logits = scores.train_labels, scores.train_clean_labels, scores.train_logits
    if labels is None or logits is None:
        return Corrections(method, changes, {}, {})

    after = corrected_train.argmax(axis=1)
    if clean is not None:
        for which, rows in {"right": labels == clean, "wrong": labels != clean}.items():
            counts = correction.count_changes(logits.argmax(axis=1)[rows], after[rows], clean[rows])
            changes[f"Training, with a {which} label"] = counts
    transitions = {
        "from H": correction.transition_from_correction(
            predicted_and_true, softmax(logits, axis=1), labels
        ),
        "from counting corrected classes": correction.transition_by_counting(
            corrected_train, labels
        ),
    }
    truth, names = scores.true_transition, scores.class_names or range(scores.num_classes)
    errors = {
        how: float(np.mean((x - truth) ** 2)) for how, x in transitions.items() if truth is not None
    }
    ranked = correction.rank_suspects(corrected_train, labels)
    suspects = [
        Suspect(
            str(row if row_names is None else row_names[row]),
            str(names[labels[row]]),
            str(names[after[row]]),
            float(corrected_train[row, labels[row]]),
            float(corrected_train[row, after[row]]),
        )
        for row in ranked
    ]
    shown = [pictures[row] for row in ranked[: len(pictures)]] if pictures else []
    wrong = None if clean is None or not suspects else float(np.mean((labels != clean)[ranked]))
    return Corrections(method, changes, transitions, errors, suspects, shown, wrong)
