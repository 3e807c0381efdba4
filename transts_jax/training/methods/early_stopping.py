"""Ordinary training that ends before the network memorises its wrong labels."""

import dataclasses
from typing import ClassVar

from transts_jax.training.methods.standard import Standard


@dataclasses.dataclass(frozen=True)
class EarlyStopping(Standard):
    """Chooses an epoch by its accuracy on the noisy validation labels.

    Attributes:
        patience: Training ends after this many epochs without a new best. None runs them all.
        keep: "best", or "last" for the weights at which it stopped, as the NPC paper's code does.
    """

    patience: int | None = None
    keep: str = "best"
    needs_hold_out: ClassVar[bool] = True

    def __post_init__(self) -> None:
        if self.patience is not None and self.patience < 1:
            raise ValueError(f"method.patience must be at least 1, not {self.patience}.")
        if self.keep not in ("best", "last"):
            raise ValueError(f"method.keep must be 'best' or 'last', not {self.keep!r}.")

    def stops(self, epochs_since_best: int) -> bool:
        return self.patience is not None and epochs_since_best >= self.patience

    @property
    def keeps_best_epoch(self) -> bool:
        return self.keep == "best"
