"""Decisions from calibrated probabilities: which rows to accept, and which classes to offer."""

import dataclasses
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from numpy.typing import ArrayLike

from transts_jax.core.files import PathLike
from transts_jax.guarantees import sets, thresholds
from transts_jax.inputs.conversion import Kind, pick_scores

if TYPE_CHECKING:
    from transts_jax.api.calibrator import Calibrator

Basis = Literal["verified", "estimated"]
_NO_GUARANTEE = "This is an estimate from noisy labels, which only checking some rows can confirm."


def _accepted(apply: Callable[[Array], Array], cutoff: Array, logits: Array) -> Array:
    return thresholds.accepted(cutoff, apply(logits))


def _members(apply: Callable[[Array], Array], cutoffs: Array, logits: Array) -> Array:
    return sets.members(cutoffs, apply(logits))


def _traced_logits(kind: Kind, values: Array, num_classes: int) -> Array:
    """With the classes on the last axis, which a binary score lacks."""
    if num_classes == 2 and values.shape == (2,):
        raise ValueError(
            f"{kind} of shape (2,) could be one row or two binary scores. Give it the shape (1, 2) "
            "or (2, 1), or use as_function() on single rows."
        )
    if num_classes == 2 and values.shape[-1:] != (2,):
        score = values if values.ndim > 1 and values.shape[-1] == 1 else values[..., None]
        other = 1 - score if kind == "probs" else jnp.zeros_like(score)
        values = jnp.concatenate([other, score], axis=-1)
    if values.shape[-1:] != (num_classes,):
        raise ValueError(f"{kind} must have shape (..., {num_classes}), not {values.shape}.")
    return jnp.log(values.astype(jnp.float32)) if kind == "probs" else values


@dataclasses.dataclass(frozen=True, kw_only=True)
class Rule:
    """What a threshold and prediction sets share.

    Attributes:
        calibrator: The rule reads its probabilities.
        basis: "verified" if a random sample of verified rows supports the rule, else "estimated".
        more_checks: About how many more checks would support what these could not. None if none
            are needed, or if no number of them seems enough.
        num_unanswered: The planned checks that got no answer, and so were taken at their worst.
    """

    name: ClassVar[str]

    calibrator: "Calibrator" = dataclasses.field(repr=False, compare=False)
    basis: Basis
    more_checks: int | None = None
    num_unanswered: int = 0

    def stored(self) -> dict[str, Any]:
        """The fields that a calibrator's file holds."""
        return {x.name: getattr(self, x.name) for x in dataclasses.fields(self) if x.compare}

    def save(self, path: PathLike) -> None:
        """Saves the calibrator with this rule."""
        self.calibrator.with_rules(self).save(path)

    def _probs(self, scores: Any, logits: Any, probs: Any) -> Any:
        """Checked on the host, unless a JAX program is being traced."""
        if not any(isinstance(x, jax.core.Tracer) for x in (scores, logits, probs)):
            return self.calibrator.predict_proba(scores, logits=logits, probs=probs)
        kind, values = pick_scores(self.calibrator.kind, scores, logits, probs)
        return self.calibrator.as_function()(
            _traced_logits(kind, values, self.calibrator.num_classes)
        )

    def _remedy(self, otherwise: str) -> str:
        if self.basis == "estimated":
            return _NO_GUARANTEE
        if self.more_checks:
            return f"About {self.more_checks:,} more checks would probably be enough."
        if self.num_unanswered:
            return f"Answer the {self.num_unanswered:,} open checks, which count at their worst."
        return otherwise


@dataclasses.dataclass(frozen=True, kw_only=True)
class Threshold(Rule):
    """Accepts the rows whose confidence is high enough to reach a precision.

    Attributes:
        precision: The share of the accepted predictions that must be right.
        level: How often a threshold that is found in this way reaches that share on fresh rows.
        cutoff: The least confidence that is accepted, or None if no row is.
        share: The share of the audited rows that are accepted.
        estimate: The best estimate of their precision, or None if there are none.
    """

    name: ClassVar[str] = "threshold"

    precision: float
    level: float
    cutoff: float | None
    share: float
    estimate: float | None

    def __post_init__(self) -> None:
        if self.cutoff is not None and not 0 <= self.cutoff <= 1:
            raise ValueError(f"A threshold's cutoff must be from 0 to 1, not {self.cutoff}.")

    @property
    def least_confidence(self) -> np.float32:
        """`cutoff` as a number to compare with, which is infinite if no row is accepted."""
        return np.float32(math.inf if self.cutoff is None else self.cutoff)

    def accept(
        self,
        scores: ArrayLike | None = None,
        /,
        *,
        logits: ArrayLike | None = None,
        probs: ArrayLike | None = None,
    ) -> Any:
        """Marks the rows to accept. It takes scores as `predict_proba` does, even under `jit`."""
        return self._probs(scores, logits, probs).max(axis=-1) >= self.least_confidence

    def as_function(self) -> Callable[..., Any]:
        """Returns `accept` for logits of shape (..., K), as a pytree for `jit` and `vmap`."""
        return jax.tree_util.Partial(
            _accepted, self.calibrator.as_function(), self.least_confidence
        )

    def __str__(self) -> str:
        target = f"{100 * self.precision:.4g}%"
        if self.cutoff is None:
            remedy = self._remedy("Even checking every row would probably not show it.")
            return f"No threshold can be promised to reach a precision of {target}. {remedy}"
        rows = (
            f"Accepting the predictions with a confidence of at least {self.cutoff:.4f} automates "
            f"{self.share:.0%} of the rows."
        )
        if self.cutoff == 0:
            rows = "The threshold accepts all the predictions."
        if self.basis == "estimated":
            return f"{rows} At least {target} of them seem to be right. {_NO_GUARANTEE}"
        return (
            f"{rows} At least {target} of them are right, verified at the {self.level:.0%} level."
        )


@dataclasses.dataclass(frozen=True, kw_only=True)
class PredictionSets(Rule):
    """Offers each row the classes that are likely enough. A set can be empty.

    Attributes:
        coverage: How often a fresh row's set holds its true class, on average over audits.
        per_class: Whether that holds for the rows of each true class apart.
        cutoffs: The least probability at which each class is offered. A class whose coverage the
            checks cannot support has 0, and so is in every set.
        mean_size: That of the sets of the audited rows.
    """

    name: ClassVar[str] = "sets"

    coverage: float
    per_class: bool
    cutoffs: tuple[float, ...]
    mean_size: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "cutoffs", tuple(map(float, self.cutoffs)))
        count = self.calibrator.num_classes
        if len(self.cutoffs) != count or not all(0 <= x <= 1 for x in self.cutoffs):
            raise ValueError(f"Prediction sets need {count} cutoffs, each from 0 to 1.")

    def predict(
        self,
        scores: ArrayLike | None = None,
        /,
        *,
        logits: ArrayLike | None = None,
        probs: ArrayLike | None = None,
    ) -> Any:
        """Marks each set's classes, shape (N, K). It takes scores as `Threshold.accept` does."""
        found = self._probs(scores, logits, probs)
        return found >= np.array(self.cutoffs, np.float32, ndmin=found.ndim)

    def as_function(self) -> Callable[..., Any]:
        """Returns `predict` for logits of shape (..., K), as a pytree for `jit` and `vmap`."""
        cutoffs = np.array(self.cutoffs, np.float32)
        return jax.tree_util.Partial(_members, self.calibrator.as_function(), cutoffs)

    def __str__(self) -> str:
        target, count = f"{100 * self.coverage:.4g}%", self.cutoffs.count(0)
        whose = "the rows of each class" if self.per_class else "the rows"
        remedy = self._remedy("It would take a larger table.")
        if count == len(self.cutoffs):
            return (
                f"The evidence is too thin for sets that cover {target} of {whose}, so every set "
                f"holds every class. {remedy}"
            )
        verb = "hold" if self.basis == "verified" else "seem to hold"
        words = (
            f"Prediction sets with a mean size of {self.mean_size:.2f} {verb} the true class in "
            f"{target} of {whose}"
        )
        words += " on average, as the checks verify." if self.basis == "verified" else "."
        if self.mean_size < 1:
            words += " The least sure rows get an empty set."
        if count:
            words += f" Classes with too little evidence are in every set ({count} of them)."
        return f"{words} {remedy}" if count or self.basis == "estimated" else words
