"""The calibrator file: strict JSON, with names that do not depend on any Python class."""

import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from transts_jax.calibrators import METHODS
from transts_jax.core.files import PathLike, write_text
from transts_jax.inputs.checks import check_class_names

FORMAT_VERSION = 1
_FIELDS = ("method", "num_classes", "class_names", "kind", "params", "diagnostics")
# The methods of a corrector, whose file has one more field: the calibrator that follows it.
WITH_EMBEDDINGS, WITHOUT_EMBEDDINGS = CORRECTORS = "npc_frozen", "npc_logits"


def to_plain(value: Any) -> Any:
    """Converts arrays to numbers and lists. JSON has no NaN or infinity, so those become None."""
    if isinstance(value, Mapping):
        return {name: to_plain(item) for name, item in value.items()}
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return [to_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def write(path: PathLike, fields: Mapping[str, Any]) -> None:
    """Writes one field to a line, which keeps a large matrix from hiding the rest."""
    record = {"format_version": FORMAT_VERSION, **{name: fields[name] for name in _FIELDS}}
    if fields["method"] in CORRECTORS:
        inner = fields["calibrator"]
        record["calibrator"] = inner and {name: getattr(inner, name) for name in _FIELDS}
    lines = [
        f'  "{name}": {json.dumps(to_plain(value), allow_nan=False, ensure_ascii=False)}'
        for name, value in record.items()
    ]
    write_text(path, "{\n" + ",\n".join(lines) + "\n}\n")


def read(path: PathLike) -> dict[str, Any]:
    """Returns the checked fields of a calibrator file."""
    try:
        record = json.loads(Path(path).read_bytes())
    except ValueError as error:
        raise ValueError(f"{path} is not a calibrator file: its JSON is bad ({error}).") from error
    if not isinstance(record, dict) or not isinstance(record.get("format_version"), int):
        raise ValueError(f"{path} is not a calibrator file: it has no format_version.")
    if record["format_version"] > FORMAT_VERSION:
        raise ValueError(
            f"{path} has format_version {record['format_version']}, but this release reads up to "
            f"{FORMAT_VERSION}. Upgrade transts-jax."
        )
    if missing := [name for name in _FIELDS if name not in record]:
        raise ValueError(f"{path} is incomplete: it lacks {', '.join(missing)}.")
    try:
        if record["method"] not in CORRECTORS:
            return _checked(record)
        inner = record.get("calibrator")
        return _checked(record, is_corrector=True) | {"calibrator": inner and _checked(inner)}
    except KeyError as error:
        raise ValueError(f"{path} is incomplete: its calibrator lacks {error}.") from error
    except (TypeError, ValueError) as error:
        raise ValueError(f"{path}: {error}") from error


def _checked(record: dict[str, Any], *, is_corrector: bool = False) -> dict[str, Any]:
    fields = {name: record[name] for name in _FIELDS}
    if not is_corrector:
        METHODS[fields["method"]]
    if not isinstance(fields["num_classes"], int) or fields["num_classes"] < 2:
        raise ValueError("num_classes must be a whole number from 2 up.")
    if fields["kind"] not in ("logits", "probs"):
        raise ValueError(f"kind must be 'logits' or 'probs', not {fields['kind']!r}.")
    if not isinstance(fields["params"], dict) or not isinstance(fields["diagnostics"], dict):
        raise ValueError("params and diagnostics must be JSON objects.")
    params = {name: np.asarray(value, np.float32) for name, value in fields["params"].items()}
    if bad := [name for name, value in params.items() if not np.isfinite(value).all()]:
        raise ValueError(f"params has a value that is not finite in {bad[0]}.")
    if np.any(params.get("temperature", 1) <= 0):
        raise ValueError("temperature must be positive.")
    class_names = check_class_names(fields["class_names"], fields["num_classes"])
    return {**fields, "params": params, "class_names": class_names}
