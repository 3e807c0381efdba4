"""The run directory: its default name, and the record of what was trained in it."""

import hashlib
import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from transts_jax.core.files import write_text
from transts_jax.experiments.config_files import flatten

FORMAT_VERSION = 1
RECORD = "run.json"
SCORES = "scores.npz"
_LONGEST_SUFFIX = 100


def _training_fields(config: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the fields that decide the scores, as JSON would hold them."""
    return {
        name: value
        for name, value in flatten(json.loads(json.dumps(config))).items()
        if not name.startswith("calibrate.") and name != "data.dir"
    }


def default_workdir(name: str, config: ConfigDict, original: ConfigDict) -> Path:
    """Returns `runs/NAME`, suffixed with the fields of training that differ from `original`."""
    before = _training_fields(original.to_dict())
    suffix = "".join(
        f"-{field}={value}"
        for field, value in _training_fields(config.to_dict()).items()
        if value != before[field]
    )
    readable = re.sub(r"[^\w.=-]+", "_", suffix)[:_LONGEST_SUFFIX]
    if readable != suffix:
        readable += "-" + hashlib.sha256(suffix.encode()).hexdigest()[:8]
    return Path("runs") / (name + readable)


def claim(workdir: Path, config: ConfigDict) -> None:
    """Records the config, unless the directory holds scores that were trained under another."""
    if (workdir / SCORES).exists():
        if not (workdir / RECORD).exists():
            raise ValueError(
                f"{workdir} holds a {SCORES} of unknown origin. Calibrate it with --scores, or "
                "choose another --workdir."
            )
        recorded = _training_fields(json.loads((workdir / RECORD).read_bytes())["config"])
        differences = [
            f"{field} was {recorded.get(field)!r} and is now {value!r}"
            for field, value in _training_fields(config.to_dict()).items()
            if value != recorded.get(field)
        ]
        if differences:
            raise ValueError(
                f"{workdir} was trained with another config: {'; '.join(differences)}. "
                "Choose another --workdir."
            )
        return
    record = {"format_version": FORMAT_VERSION, "config": config.to_dict()}
    write_text(workdir / RECORD, json.dumps(record, indent=2) + "\n")
