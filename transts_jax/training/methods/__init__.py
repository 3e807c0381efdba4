"""Training methods."""

from collections.abc import Callable

from transts_jax.core.names import NameTable
from transts_jax.training.methods.early_stopping import EarlyStopping
from transts_jax.training.methods.standard import Standard
from transts_jax.training.trainer import Trainer

TRAINERS: NameTable[Callable[..., Trainer]] = NameTable(
    "training method", {"standard": Standard, "early_stopping": EarlyStopping}
)
