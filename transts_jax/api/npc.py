"""NPC's frozen form on any arrays: `fit_npc`, and the `Corrector` that it returns."""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import softmax

from transts_jax.api import doubts
from transts_jax.api.calibrator import Calibrator, stored_names
from transts_jax.api.fitting import fit
from transts_jax.calibrators import METHODS
from transts_jax.core.meshes import map_rows
from transts_jax.correction import PRIORS, frozen, model
from transts_jax.correction.model import check_strength
from transts_jax.inputs import checks
from transts_jax.inputs.blocks import LEAST_ROWS_TO_APPLY, pad_block, padded_height, rows_per_block
from transts_jax.inputs.checks import Floats, Ints
from transts_jax.inputs.columns import column_titles, with_class_names
from transts_jax.inputs.conversion import (
    LOWEST_ZERO_GAP,
    TO_LOGITS,
    choose_zero_gap,
    fill_zeros,
    fill_zeros_traced,
    pick_kind,
)
from transts_jax.inputs.positions import ClassAxis
from transts_jax.inputs.votes import check_votes
from transts_jax.options import check_seed

WITH_EMBEDDINGS, WITHOUT_EMBEDDINGS = CORRECTORS = "npc_frozen", "npc_logits"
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
        return len(self.params["centre"]) if self.method == WITH_EMBEDDINGS else None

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
        # A file holds warnings as text alone, so those of an earlier call are known by their text.
        outdated = self.calibrator.warnings if self.calibrator else []
        earlier = [x for x in self.warnings if x not in outdated and not x.startswith(_LOWERS)]
        return dataclasses.replace(
            self, class_names=calibrator.class_names, calibrator=calibrator
        ).with_diagnostics(
            **found, warnings=earlier + lowered + calibrator.warnings, **stored_names(names)
        )

    def as_function(self) -> Callable[..., Any]:
        """Returns the map as a pytree, to call on logits and, if it takes them, embeddings."""
        then = self.calibrator.as_function() if self.calibrator else None
        reads_probs = self.calibrator is not None and METHODS[self.calibrator.method].reads_probs
        apply = _apply_then_probs if reads_probs else _apply_then_logits
        return jax.tree_util.Partial(apply, jax.device_put(self.params), then)

    def _stored(self) -> dict[str, Any]:
        return super()._stored() | {"calibrator": self.calibrator and self.calibrator._stored()}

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
        height = min(padded_height(len(logits), width, LEAST_ROWS_TO_APPLY), rows_per_block(width))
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


@functools.partial(jax.jit, static_argnames="reads_probs")
def _apply(
    params: Any, then: Any, logits: Any, embeddings: Any = None, *, reads_probs: bool
) -> Any:
    def of_table(maps: Any, logits: Any, embeddings: Any) -> Any:
        (params, then), logits = maps, logits.astype(jnp.float32)
        logits = fill_zeros_traced(logits, params.get("zero_gap", LOWEST_ZERO_GAP))
        corrected = frozen.correct(params, logits, embeddings, capped=then is None)
        if then is None:
            return corrected
        return then(corrected if reads_probs else jnp.log(corrected))

    return map_rows(of_table, (params, then), logits, embeddings)


_apply_then_probs = functools.partial(_apply, reads_probs=True)
_apply_then_logits = functools.partial(_apply, reads_probs=False)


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


_LEAST_ROWS_PER_CLASS = 20
_MOST_CHANGED, _MOST_OVERRULED = 0.5, 0.25


def fit_npc(
    logits: ArrayLike | None = None,
    *,
    probs: ArrayLike | None = None,
    embeddings: ArrayLike | None = None,
    class_names: Sequence[str] | None = None,
    prior: str = "denoised",
    strength: float | None = None,
    seed: int = 0,
) -> Corrector:
    """Fits NPC on a classifier's outputs for the rows that it was trained on. It needs no labels.

    Args:
        logits: Shape (N, K), or (N,) for the log-odds of class 1.
        probs: Probabilities, in place of `logits`.
        embeddings: Shape (N, D): the input of the classifier's last layer. Without them the logits
            stand in, which corrects far less.
        class_names: As for `fit`.
        prior: How neighbours vote on a row's true class: "denoised", "broad" or "published".
        strength: The paper's ρ: how much the prior favours the class that wins the vote. None
            is its 5, or 50 / K for fewer than 10 classes.
        seed: For the choice of voters and for training.

    Raises:
        ValueError, TypeError: On bad input, naming the argument and its first bad row.

    Warns:
        CalibrationWarning: When there is a reason to doubt the fit.
    """
    PRIORS.check(prior)
    kind, values = pick_kind(logits, probs)
    values, class_names = with_class_names(values, kind, class_names)
    checked = TO_LOGITS[kind](values, kind)
    names = checks.check_class_names(class_names, checked.shape[1])
    strength, seed = check_strength(strength, checked.shape[1]), check_seed("seed", seed)
    zero_gap = choose_zero_gap(checked)
    checked = fill_zeros(checked, zero_gap)
    if embeddings is None:
        vectors = np.asarray(frozen.logits_as_embeddings(checked))
    else:
        vectors = checks.check_embeddings(embeddings)
        checks.check_num_rows(vectors, "embeddings", len(checked), kind)

    voted = PRIORS[prior](vectors, softmax(checked, axis=1), seed).weights
    corrector = corrector_from_votes(
        checked, None if embeddings is None else vectors, voted, strength=strength, seed=seed
    )
    params = corrector.params | ({} if zero_gap is None else {"zero_gap": np.array(zero_gap, "f4")})
    diagnostics = {"prior": prior, **corrector.diagnostics, **stored_names(names)}
    if columns := column_titles(embeddings):
        diagnostics["embedding_columns"] = columns
    doubts.warn(corrector.warnings)
    return dataclasses.replace(
        corrector,
        class_names=names and tuple(names),
        kind=kind,
        params=params,
        diagnostics=diagnostics,
    )


def corrector_from_votes(
    logits: Floats, embeddings: Floats | None, voted: Any, *, strength: float, seed: int
) -> Corrector:
    """The rest of `fit_npc`, for checked arrays whose neighbours have voted."""
    predicted, num_classes = logits.argmax(axis=1), logits.shape[1]
    params, loss = jax.device_get(
        frozen.fit_frozen(
            jax.random.key(seed),
            frozen.logits_as_embeddings(logits) if embeddings is None else embeddings,
            predicted,
            model.prior_concentration(voted, strength),
        )
    )
    if not all(np.isfinite(x).all() for x in (loss, *params.values())):
        raise ValueError("NPC's input is too large for float32 arithmetic. Scale it down.")
    corrector = Corrector(
        method=WITHOUT_EMBEDDINGS if embeddings is None else WITH_EMBEDDINGS,
        num_classes=num_classes,
        class_names=None,
        kind="logits",
        params=params,
        diagnostics={"num_rows": len(logits), "strength": strength, "loss": float(loss)},
    )
    corrected, _ = corrector.predict_top(logits, embeddings=embeddings)
    return corrector.with_diagnostics(
        share_changed=float(np.mean(corrected != predicted)),
        warnings=_doubts(predicted, corrected, voted.argmax(axis=1), num_classes),
    )


def _doubts(predicted: Any, corrected: Any, voted: Any, num_classes: int) -> list[str]:
    found = []
    if len(predicted) < _LEAST_ROWS_PER_CLASS * num_classes:
        found.append(
            f"NPC has only {len(predicted):,} rows for {num_classes:,} classes, too few for "
            "neighbours to vote. Fit it on the rows that the classifier was trained on."
        )
    if lost := num_classes - len(np.unique(corrected)):
        found.append(
            f"NPC gives no row to {lost} of the {num_classes:,} classes. A class that is rare, or "
            "that the classifier never predicts, loses every vote."
        )
    if (changed := np.mean(corrected != predicted)) > _MOST_CHANGED:
        found.append(
            f"NPC changes {changed:.0%} of the predictions. Check that the embeddings are the "
            "classifier's own, with their rows in the same order."
        )
    if (overruled := np.mean(corrected != voted)) > _MOST_OVERRULED:
        found.append(
            f"NPC departs from its neighbours' vote in {overruled:.0%} of the rows. If it gains "
            "little, raise the strength of the prior."
        )
    return found
