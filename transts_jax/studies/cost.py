"""A rough estimate of how long jobs will take, made without training or downloading."""

import contextlib
import dataclasses
import functools
import json
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from ml_collections import ConfigDict

from transts_jax.core.problems import needs_extra
from transts_jax.studies.jobs import FileJob, Job
from transts_jax.studies.outcomes import Outcomes


class Speed(NamedTuple):
    """Operations a second, and the seconds that each step and each stage cost beyond them."""

    operations: float
    step: float
    start: float


# One core of the machine in docs/results.md. The GPU's is an assumption, for a recent card.
CORE, GPU = Speed(4e10, 2e-3, 15.0), Speed(1.5e13, 2e-3, 60.0)
_SECONDS_TO_START, _SECONDS_TO_SCORE = 8.0, 1.5

_CIFAR = (50_000, 32, 3)
# The training rows, the side and the channels. Any other data set is read.
_SIZES = {
    **dict.fromkeys(("cifar10", "cifar100", "cifar10n", "cifar100n"), _CIFAR),
    **dict.fromkeys(("mnist", "fashion_mnist"), (60_000, 28, 1)),
    "animal10n": (50_000, 64, 3),
    "food101": (75_750, 224, 3),
    "clothing1m": (1_000_000, 224, 3),
}
# Relative to ordinary training, from docs/trainers.md. Any other method counts as 1.
_RELATIVE_COSTS = {
    **dict.fromkeys(("coteaching", "jocor", "t_revision", "rel", "joint", "mlc"), 2.0),
    **dict.fromkeys(("dividemix", "plm", "causalnl"), 4.0),
}


@dataclasses.dataclass(frozen=True)
class CostModel:
    """Seconds for one job at a given speed, corrected by the finished runs in a folder."""

    speed: Speed
    folder: Path

    def seconds(self, job: Job) -> float | None:
        """None if the job's data or network cannot be built, which the job itself will report."""
        if isinstance(job, FileJob):
            return _SECONDS_TO_SCORE * len(job.requests)
        with contextlib.suppress(ValueError, TypeError, OSError):
            seconds = self._training(job.config) if job.trains else 0.0
            if tuned := [x.config.npc for x in job.requests if x.corrects_classes]:
                seconds += self._epochs(job.config, tuned[0].epochs or 10)
            seconds *= self.corrections.get(job.config.model.name, 1.0)
            return seconds + _SECONDS_TO_START + _SECONDS_TO_SCORE * len(job.requests)
        return None

    @functools.cached_property
    def corrections(self) -> dict[str, float]:
        """For each network, the measured time of its finished runs over the estimated one."""
        totals: dict[str, list[float]] = {}
        for record in self.folder.glob("*/run.json"):
            with contextlib.suppress(ValueError, TypeError, OSError, KeyError):
                if measured := Outcomes.load(record.parent).seconds:
                    config = ConfigDict(json.loads(record.read_bytes())["config"])
                    estimated = self._training(config)
                    total = totals.setdefault(config.model.name, [0.0, 0.0])
                    total[:] = total[0] + measured, total[1] + estimated
        return {name: measured / estimated for name, (measured, estimated) in totals.items()}

    def _training(self, config: ConfigDict) -> float:
        methods = filter(None, [config.train.method, config.train.post_processor])
        relative = sum(_RELATIVE_COSTS.get(name, 1.0) for name in methods)
        return self._epochs(config, config.train.epochs * relative)

    def _epochs(self, config: ConfigDict, epochs: float) -> float:
        data, model = config.data, config.model
        rows, side, channels = _size(data.name, data.dir, data.label_set, data.image_size)
        rows = min(rows, data.max_rows or rows) * (1 - data.val_fraction)
        side = data.crop or data.image_size or side
        forward = _operations(model.name, model.width, model.depth, side, channels)
        # The backward pass costs twice the forward one.
        per_row = 3 * forward / self.speed.operations
        per_row += self.speed.step / max(config.train.batch_size, 1)
        return self.speed.start + epochs * rows * per_row


@functools.cache
def _size(name: str, folder: str | None, *options: Any) -> tuple[int, int, int]:
    if name in _SIZES:
        return _SIZES[name]
    with needs_extra("train", "A study"):
        from transts_jax.data import DATASETS, Source
    images = DATASETS[name](Source(Path(folder) if folder else None, *options)).train.images
    # A row of features costs what one pixel with that many channels does.
    return images.shape[0], images.shape[1] if len(images.shape) == 4 else 1, images.shape[-1]


@functools.cache
def _operations(name: str, width: int | None, depth: int | None, side: int, channels: int) -> float:
    """Counts the floating-point operations for one image, without compiling."""
    with needs_extra("train", "A study"):
        from transts_jax.models import MODELS
    size = {field: x for field, x in {"width": width, "depth": depth}.items() if x is not None}
    model = MODELS[name](num_classes=10, **size)
    image = jax.ShapeDtypeStruct((1, side, side, channels), jnp.float32)
    variables = jax.eval_shape(functools.partial(model.init, train=False), jax.random.key(0), image)
    lowered = jax.jit(functools.partial(model.apply, train=False)).lower(variables, image)
    analysis: Any = lowered.cost_analysis()
    return float(analysis["flops"])


def in_words(seconds: float) -> str:
    """A duration, to about two digits."""
    for unit, length in {"days": 86_400, "hours": 3_600, "minutes": 60}.items():
        if seconds >= 2 * length:
            count = seconds / length
            return f"{count:,.{int(count < 10)}f} {unit}"
    return f"{seconds:.0f} seconds"
