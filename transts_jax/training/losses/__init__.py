"""Training losses by name. Each is a frozen dataclass whose fields are its options."""

from transts_jax.core.names import NameTable
from transts_jax.training.losses.base import Brier, CrossEntropy, LabelSmoothing, Loss
from transts_jax.training.losses.calibrating import (
    CALS,
    FLSD53,
    MMCE,
    AdaFocal,
    DualFocal,
    Focal,
    MbLS,
)
from transts_jax.training.losses.robust import GCE, SCE, LogitClip

LOSSES: NameTable[type[Loss]] = NameTable(
    "loss",
    {
        "cross_entropy": CrossEntropy,
        "label_smoothing": LabelSmoothing,
        "brier": Brier,
        "focal": Focal,
        "flsd53": FLSD53,
        "dual_focal": DualFocal,
        "adafocal": AdaFocal,
        "mmce": MMCE,
        "mbls": MbLS,
        "cals": CALS,
        "sce": SCE,
        "gce": GCE,
        "logit_clip": LogitClip,
    },
)

__all__ = ["LOSSES", "Loss"]
