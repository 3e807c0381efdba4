"""Training methods by name. Each takes a network, a loss, and its options as keywords."""

from collections.abc import Callable

from transts_jax.core.names import NameTable
from transts_jax.training.methods.causalnl import CausalNL
from transts_jax.training.methods.cores2 import Cores2
from transts_jax.training.methods.coteaching import CoTeaching, JoCoR
from transts_jax.training.methods.dividemix import DivideMix
from transts_jax.training.methods.early_stopping import EarlyStopping
from transts_jax.training.methods.forward import DualT, Forward
from transts_jax.training.methods.joint import Joint
from transts_jax.training.methods.lrt import LRT
from transts_jax.training.methods.mlc import MLC
from transts_jax.training.methods.plm import PLM
from transts_jax.training.methods.rel import REL
from transts_jax.training.methods.rent import RENT
from transts_jax.training.methods.standard import Standard
from transts_jax.training.methods.t_revision import TRevision
from transts_jax.training.methods.tvr import TVR
from transts_jax.training.methods.volminnet import VolMinNet
from transts_jax.training.stages import Method

TRAINERS: NameTable[Callable[..., Method]] = NameTable(
    "training method",
    {
        "standard": Standard,
        "early_stopping": EarlyStopping,
        "dividemix": DivideMix,
        "dual_t": DualT,
        "plm": PLM,
        "rent": RENT,
        "joint": Joint,
        "coteaching": CoTeaching,
        "jocor": JoCoR,
        "cores2": Cores2,
        "rel": REL,
        "forward": Forward,
        "tvr": TVR,
        "causalnl": CausalNL,
        "lrt": LRT,
        "mlc": MLC,
        "volminnet": VolMinNet,
        "t_revision": TRevision,
    },
)
