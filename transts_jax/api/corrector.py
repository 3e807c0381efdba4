"""A fitted NPC in its frozen form, which corrects the predicted class."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike, NDArray

from transts_jax.api import doubts, storage
from transts_jax.api.calibrator import Calibrator
from transts_jax.api.fitting import fit
from transts_jax.calibrators import METHODS
from transts_jax.correction import frozen
from transts_jax.inputs import checks
from transts_jax.inputs.blocks import pad_block, padded_height, rows_per_block
from transts_jax.inputs.checks import Floats, Ints
from transts_jax.inputs.columns import column_titles
from transts_jax.inputs.conversion import TO_LOGITS, fill_zeros
from transts_jax.inputs.layout import ClassAxis
from transts_jax.inputs.votes import check_votes

_LEAST_PADDED_ROWS = 16
_LOWERS = "The correction lowers the agreement with the validation labels"


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Corrector(Calibrator):
    """A map from a classifier's scores and embeddings to the true class. `fit_npc` makes one.

    Its `method` is "npc_frozen", or "npc_logits" if it takes no embeddings.

    Attributes:
        calibrator: Applied to the logarithm of NPC's uncapped output. `calibrated` fits it.
    """

    calibrator: Calibrator | None = None

    @property
    def embedding_size(self) -> int | None:
        """How many numbers an embedding must have, or None if it takes none."""
        return len(self.params["centre"]) if self.method == storage.WITH_EMBEDDINGS else None

    @property
    def temperature(self) -> float | None:
        return self.calibrator.temperature if self.calibrator else None

    @property
    def transition(self) -> Floats | None:
        return self.calibrator.transition if self.calibrator else None

    @property
    def top_label_only(self) -> bool:
        return self.calibrator is not None and self.calibrator.top_label_only

    def predict_proba(
        self,
        scores: ArrayLike | None = None,
        /,
        *,
        logits: ArrayLike | None = None,
        probs: ArrayLike | None = None,
        class_axis: ClassAxis = None,
        mask: ArrayLike | None = None,
        embeddings: ArrayLike | None = None,
    ) -> Floats:
        """Returns probabilities of the true classes. Scores must be a table, with no mask."""
        checked = self._logits(scores, logits, probs, class_axis, mask)
        corrected = self._corrected(checked, embeddings, capped=self.calibrator is None)
        return self.calibrator.predict_proba(np.log(corrected)) if self.calibrator else corrected

    def predict_top(
        self,
        scores: ArrayLike | None = None,
        /,
        *,
        logits: ArrayLike | None = None,
        probs: ArrayLike | None = None,
        class_axis: ClassAxis = None,
        mask: ArrayLike | None = None,
        embeddings: ArrayLike | None = None,
    ) -> tuple[NDArray[np.intp], Floats]:
        """Returns each row's corrected class index and its confidence."""
        checked = self._logits(scores, logits, probs, class_axis, mask)
        corrected = self._corrected(checked, embeddings, capped=self.calibrator is None)
        if self.calibrator:
            return self.calibrator.predict_top(np.log(corrected))
        return corrected.argmax(axis=1), corrected.max(axis=1)

    def uncapped_logits(
        self,
        scores: ArrayLike | None = None,
        /,
        *,
        logits: ArrayLike | None = None,
        probs: ArrayLike | None = None,
        embeddings: ArrayLike | None = None,
    ) -> Floats:
        """Returns the corrected scores as `calibrator` takes them, as for `infer_classes`."""
        checked = self._logits(scores, logits, probs, None, None)
        return np.log(self._corrected(checked, embeddings, capped=False))

    def calibrated(
        self,
        scores: ArrayLike | None = None,
        /,
        labels: ArrayLike | None = None,
        *,
        logits: ArrayLike | None = None,
        probs: ArrayLike | None = None,
        embeddings: ArrayLike | None = None,
        **options: Any,
    ) -> "Corrector":
        """Returns a copy whose confidence is calibrated on held-out rows with noisy labels.

        NPC's prior caps its confidence, so without this step only its classes can be trusted.
        `options` are those of `fit`, whose default method is "auto".

        Warns:
            CalibrationWarning: If the correction lowers the agreement with the labels.
        """
        checked = self._logits(scores, logits, probs, None, None)
        corrected, names = self._corrected(checked, embeddings, capped=False), self.label_names
        names = checks.check_class_names(options.pop("class_names", names), self.num_classes)
        if isinstance(options.get("transition"), str) and options["transition"] == "hoc":
            options["embeddings"] = embeddings
        calibrator = fit(np.log(corrected), labels, class_names=names, **options)
        weights = options.get("weights")
        ignored = None if weights is None else np.ravel(checks.as_floats(weights, "weights")) == 0
        votes = check_votes(
            labels, *checked.shape, scores_name=self.kind, class_names=names, ignored=ignored
        )
        found, lowered = agreement(
            checked.argmax(axis=1), corrected.argmax(axis=1), votes.majority()
        )
        doubts.warn(lowered)
        earlier = [x for x in self.diagnostics.get("warnings", ()) if not x.startswith(_LOWERS)]
        if self.calibrator:
            earlier = [x for x in earlier if x not in self.calibrator.diagnostics["warnings"]]
        found["warnings"] = earlier + lowered + calibrator.diagnostics["warnings"]
        if isinstance(names, checks.NumberedClasses):
            found["numbered_classes"] = True
        return dataclasses.replace(
            self,
            class_names=calibrator.class_names,
            calibrator=calibrator,
            diagnostics=self.diagnostics | found,
        )

    def as_function(self) -> Callable[..., Any]:
        """Returns the map as a pytree, to call on logits and, if it takes them, embeddings."""
        then = self.calibrator.as_function() if self.calibrator else None
        reads_probs = self.calibrator is not None and METHODS[self.calibrator.method].reads_probs
        apply = _apply_then_probs if reads_probs else _apply_then_logits
        return jax.tree_util.Partial(apply, jax.device_put(self.params), then)

    def _logits(self, scores: Any, logits: Any, probs: Any, class_axis: Any, mask: Any) -> Floats:
        if class_axis is not None or mask is not None:
            raise TypeError("NPC takes a row for each example, and no class_axis or mask.")
        return self._map_rows(lambda checked: (checked,), scores, logits, probs, None, None)[0]

    def _checked_input(self, values: Any, kind: Any) -> Floats:
        return fill_zeros(TO_LOGITS[kind](values, kind), float(self.params.get("zero_gap", 0)))

    def _check_embeddings(self, embeddings: Any, num_rows: int) -> Floats | None:
        if (embeddings is None) != (self.embedding_size is None):
            fitted = "with embeddings, and needs" if embeddings is None else "without, and takes no"
            raise TypeError(f"This NPC was fitted {fitted} embeddings=.")
        if embeddings is None:
            return None
        fitted_on = self.diagnostics.get("embedding_columns")
        if fitted_on and set(fitted_on) <= set(titles := column_titles(embeddings) or []):
            embeddings = embeddings.iloc[:, [titles.index(name) for name in fitted_on]]
        checked = checks.check_embeddings(embeddings)
        checks.check_num_rows(checked, "embeddings", num_rows, self.kind)
        if checked.shape[1] != self.embedding_size:
            raise ValueError(
                f"embeddings has {checked.shape[1]} columns, but NPC was fitted on "
                f"{self.embedding_size}."
            )
        return checked

    def _corrected(self, logits: Floats, embeddings: Any, *, capped: bool) -> Floats:
        arrays = logits, self._check_embeddings(embeddings, len(logits))
        width = max(len(self.params["centre"]), self.num_classes)
        height = min(padded_height(len(logits), width, _LEAST_PADDED_ROWS), rows_per_block(width))
        corrected = np.empty_like(logits)
        for start in range(0, len(logits), height):
            rows = slice(start, start + height)
            block = [None if x is None else pad_block(x[rows], height) for x in arrays]
            padded = frozen.correct(self.params, *block, capped=capped)
            corrected[rows] = np.asarray(padded)[: len(logits[rows])]
        if not np.isfinite(corrected).all():
            row = checks.first_bad_row(~np.isfinite(corrected))
            raise ValueError(f"NPC's input in row {row} is too large for float32 arithmetic.")
        return corrected

    def __repr__(self) -> str:
        return (
            f"Corrector(method={self.method!r}, num_classes={self.num_classes}, "
            f"calibrator={self.calibrator!r})"
        )


def _apply_then_probs(params: Any, then: Any, logits: Any, embeddings: Any = None) -> Any:
    return then(frozen.correct(params, logits, embeddings, capped=False))


def _apply_then_logits(params: Any, then: Any, logits: Any, embeddings: Any = None) -> Any:
    corrected = frozen.correct(params, logits, embeddings, capped=then is None)
    return corrected if then is None else then(jnp.log(corrected))


def agreement(before: NDArray, after: NDArray, labels: Ints) -> tuple[dict[str, Any], list[str]]:
    """Compares two sets of predicted classes on noisy labels, where -1 is no label.

    While each class is more often labelled rightly than as any one other, the best classifier
    agrees the most. So this returns a warning, beside the two shares, if the agreement fell.
    """
    was, now = ((classes == labels)[labels >= 0] for classes in (before, after))
    shares = {"agreement_before": float(was.mean()), "agreement_after": float(now.mean())}
    if now.sum() >= was.sum():
        return shares, []
    # McNemar's test, at two standard errors.
    by_chance = was.sum() - now.sum() < 2 * math.sqrt(np.sum(was != now))
    advice = "That is within chance, but shows no gain." if by_chance else "Do not use it."
    return shares, [f"{_LOWERS}, from {was.mean():.2%} to {now.mean():.2%}. {advice}"]
