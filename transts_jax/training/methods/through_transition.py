"""What the methods that train through a noise matrix share."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from scipy.special import softmax

from transts_jax.inputs.checks import Floats
from transts_jax.training.losses.base import Labels, Logits, PerRow
from transts_jax.training.methods.standard import OneNetwork
from transts_jax.training.trainer import EpochEnd
from transts_jax.transition import ESTIMATORS

_SMALLEST_ENTRY = 1e-12


def forward_loss(logits: Logits, labels: Labels, transition: Any) -> PerRow:
    """`-log (p T)[label]`: the cross-entropy of the noisy label that the prediction implies."""
    to_label = jnp.log(jnp.maximum(jnp.asarray(transition).T[labels], _SMALLEST_ENTRY))
    return -jax.nn.logsumexp(jax.nn.log_softmax(logits) + to_label, axis=1)


def importance(logits: Logits, labels: Labels, transition: Any) -> PerRow:
    """`p[label] / (p T)[label]`: how much likelier the label is as a true class than as a label."""
    of_label = jnp.take_along_axis(jax.nn.log_softmax(logits), labels[:, None], axis=1)[:, 0]
    return jnp.exp(of_label + forward_loss(logits, labels, transition))


def normalised(rows: Array) -> Array:
    """Scales each row to a sum of 1."""
    return rows / rows.sum(axis=1, keepdims=True)


def estimate(estimator: str, logits: Floats, labels: Any, **options: Any) -> Floats:
    """The matrix that the named estimator reads from predictions on the training rows."""
    return np.asarray(ESTIMATORS[estimator](logits, labels, **options).transition)


@dataclasses.dataclass(frozen=True, eq=False)
class ThroughTransition(OneNetwork):
    """A stage whose network predicts the true class. Its epochs are scored through its matrix."""

    def learned_transition(self, state: Any) -> Any:
        return state.transition

    def score(self, state: Any, ended: EpochEnd) -> float:
        noisy = softmax(ended.val_logits, axis=1) @ np.asarray(self.learned_transition(state))
        return float(np.mean(noisy.argmax(axis=1) == ended.val_labels))
