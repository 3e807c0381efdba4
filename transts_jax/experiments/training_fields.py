"""Which config fields decide what is trained, and the names that follow from them."""

import functools
import hashlib
import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from transts_jax.experiments.config import default_config
from transts_jax.experiments.config_files import flatten

# Data is recognised by its fingerprint, so its folder may move.
_NOT_TRAINING = ("calibrate.", "sweep.", "npc.", "record.", "estimator.dir", "data.dir")
OWN_DATA = ("image_folders", "npz")
_LONGEST_SUFFIX = 100


@functools.cache
def default_fields() -> Mapping[str, Any]:
    """The default of every field, under its dotted name."""
    return flatten(default_config().to_dict())


def training_fields(config: ConfigDict | Mapping[str, Any]) -> dict[str, Any]:
    """Returns the fields that decide the scores, as JSON would hold them.

    A field that a stored config lacks is newer than it, and so had its default.
    """
    tree = config.to_dict() if isinstance(config, ConfigDict) else config
    fields = {**default_fields(), **flatten(tree)}
    kept = {name: value for name, value in fields.items() if not name.startswith(_NOT_TRAINING)}
    return json.loads(json.dumps(kept))


def changes(
    before: ConfigDict | Mapping[str, Any], after: ConfigDict
) -> dict[str, tuple[Any, Any]]:
    """Returns the old and the new value of each training field that differs."""
    old, new = training_fields(before), training_fields(after)
    pairs = {name: (old.get(name), new.get(name)) for name in new | old}
    return {name: pair for name, pair in pairs.items() if pair[0] != pair[1]}


def digest(text: str) -> str:
    """A short hash, for the name of a folder."""
    return hashlib.sha256(text.encode()).hexdigest()[:8]


def default_workdir(name: str, config: ConfigDict, original: ConfigDict) -> Path:
    """Returns `runs/NAME`, suffixed with the fields of training that differ from `original`."""
    suffix = "".join(f"-{field}={new}" for field, (_, new) in changes(original, config).items())
    if config.data.name in OWN_DATA and config.data.dir not in (None, original.data.dir):
        folder = Path(config.data.dir).expanduser().resolve()
        suffix += f"-{folder.stem}-{digest(str(folder))}"
    readable = re.sub(r"[^\w.=-]+", "_", suffix)[:_LONGEST_SUFFIX]
    if readable != suffix:
        readable += f"-{digest(suffix)}"
    return Path("runs") / (name + readable)


def shared_name(config: ConfigDict, data_fingerprint: str) -> str:
    """Returns a directory name that every run in need of this same network arrives at."""
    identity = json.dumps([changes(default_config(), config), data_fingerprint], sort_keys=True)
    return f"{config.data.name}-{config.noise.kind}-{config.model.name}-{digest(identity)}"
