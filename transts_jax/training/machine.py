"""What hardware the machine has, asked without starting JAX."""

import importlib.util
import os
from pathlib import Path

_DEVICE_FILES = Path("/dev")


def has_gpu() -> bool:
    """Whether there is an NVIDIA GPU, whether or not JAX can use it."""
    return any(_DEVICE_FILES.glob("nvidia[0-9]*"))


def visible_gpus() -> list[str]:
    """The NVIDIA GPUs that this process may use, as `CUDA_VISIBLE_DEVICES` would name each."""
    count = len(list(_DEVICE_FILES.glob("nvidia[0-9]*")))
    listed = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(count))))
    return [x.strip() for x in listed.split(",") if count and x.strip() not in ("", "-1")]


def has_tpu() -> bool:
    """Whether there are TPU chips, and the library that drives them."""
    has_chips = any(_DEVICE_FILES.glob("accel[0-9]*")) or any(_DEVICE_FILES.glob("vfio/[0-9]*"))
    return has_chips and importlib.util.find_spec("libtpu") is not None
