"""Ordinary training that ends before the network memorises its wrong labels."""

import dataclasses

from transts_jax.training.losses.classic import CrossEntropy
from transts_jax.training.methods.standard import Standard
from transts_jax.training.network import Network
from transts_jax.training.stages import Stages, Trained


@dataclasses.dataclass(frozen=True, eq=False)
class EarlyStopping(Standard):
    """Chooses an epoch by its accuracy on the noisy validation labels.

    Attributes:
        patience: Training ends after this many epochs without a new best. None runs them all.
        keep: "best", or "last" for the weights at which it stopped, as the NPC paper's code does.
    """

    patience: int | None = None
    keep: str = "best"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.keep not in ("best", "last"):
            raise ValueError(f"method.keep must be 'best' or 'last', not {self.keep!r}.")

    def stops(self, epochs_since_best: int) -> bool:
        return self.patience is not None and epochs_since_best >= self.patience

    @property
    def keeps_best_epoch(self) -> bool:
        return self.keep == "best"

    @property
    def needs_hold_out(self) -> bool:
        return True


def first_look(network: Network, stages: Stages, length: float) -> Trained:
    """An earlier stage of cross-entropy, at its best epoch, to read the noise from."""
    return stages.earlier("cross_entropy", length).run(EarlyStopping(network, CrossEntropy()))
