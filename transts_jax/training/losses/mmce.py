"""Cross-entropy with a kernel measure of the batch's calibration error."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp

from transts_jax.core.names import NameTable
from transts_jax.training.losses.base import Labels, Logits, Loss, PerRow
from transts_jax.training.losses.classic import cross_entropy

_KERNEL_WIDTH = 0.4
# Keeps the derivative of the root finite where the error is 0.
_ROOT_OFFSET = 1e-10
_GROUP_SIZE_POWERS = NameTable("form of MMCE", {"released": 2, "defined": 1})


@dataclasses.dataclass(frozen=True)
class MMCE(Loss):
    """Cross-entropy plus the weighted maximum mean calibration error (Kumar et al., 2018).

    The penalty belongs to the batch, so every row gets it. It is 0 unless the batch has both right
    and wrong predictions.

    Attributes:
        weight: Of the penalty.
        form: "defined" divides a row's error by the size of its group, the right or the wrong
            predictions. "released" divides by that size twice, as does the code behind the
            published CIFAR results, which makes the penalty far weaker.
    """

    summed = True
    weight: float = 2.0
    form: str = "released"

    def __post_init__(self) -> None:
        self._check_option("weight")
        _GROUP_SIZE_POWERS[self.form]  # Raises for an unknown form.

    def __call__(self, logits: Logits, labels: Labels, state: Any) -> PerRow:
        confidences = jax.nn.softmax(logits).max(axis=1)
        correct = logits.argmax(axis=1) == labels
        group_sizes = jnp.where(correct, correct.sum(), (~correct).sum()).astype(jnp.float32)
        errors = (correct - confidences) / group_sizes ** _GROUP_SIZE_POWERS[self.form]
        kernel = jnp.exp(-jnp.abs(confidences[:, None] - confidences[None]) / _KERNEL_WIDTH)
        squared = jnp.sum(errors[:, None] * kernel * errors[None])
        # The terms cancel on a calibrated batch, where rounding can leave a negative sum.
        penalty = jnp.sqrt(jnp.maximum(squared, 0) + _ROOT_OFFSET)
        mixed = correct.any() & ~correct.all()
        return cross_entropy(logits, labels) + self.weight * jnp.where(mixed, penalty, 0)
