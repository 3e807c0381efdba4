"""What a loss supplies to a training method."""

import abc
import dataclasses
import math
import numbers
from typing import Any, ClassVar

from jaxtyping import Array, ArrayLike, Float, Int

Logits = Float[Array, "n k"]
Labels = Int[Array, " n"]
PerRow = Float[Array, " n"]


@dataclasses.dataclass(frozen=True)
class Loss(abc.ABC):
    """A training loss. Its methods are pure, and its state is a pytree of arrays.

    Attributes:
        summed: Whether the published recipe sums the loss over the batch, instead of averaging.
    """

    summed: ClassVar[bool] = False

    def init(self, num_classes: int) -> Any:
        """Returns the first state."""
        return ()

    @abc.abstractmethod
    def __call__(self, logits: Logits, labels: Labels, state: Any) -> PerRow:
        """Returns a value for each row of the whole batch. Their mean is the loss."""

    def end_epoch(
        self, state: Any, val_logits: Logits, val_labels: Labels, epoch: ArrayLike
    ) -> Any:
        """Returns the state that follows `epoch`, which counts from 0 and may be traced."""
        return state

    def _check_option(self, name: str, low: float = 0, high: float = math.inf) -> None:
        value = getattr(self, name)
        if not (isinstance(value, numbers.Real) and math.isfinite(value)) or not (
            low <= float(value) <= high
        ):
            limits = f"of at least {low}" if high == math.inf else f"from {low} to {high}"
            raise ValueError(
                f"The {name} of {type(self).__name__} must be a number {limits}, not {value!r}."
            )
