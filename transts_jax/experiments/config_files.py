"""Loading the files in `configs/`, and naming their fields."""

import difflib
import inspect
import runpy
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict


def load_config(value: str) -> ConfigDict:
    """Loads "configs/NAME.py", or its variant "configs/NAME.py:VARIANT"."""
    stem, has_variant, variant = value.partition(".py:")
    file = f"{stem}.py" if has_variant else value
    if not Path(file).is_file():
        raise FileNotFoundError(f"There is no config file {file}.")
    get_config = runpy.run_path(file).get("get_config")
    if get_config is None:
        raise ValueError(f"{file} is not a config file: it defines no get_config().")
    if has_variant and not inspect.signature(get_config).parameters:
        raise ValueError(f"{file} has no variants, so drop ':{variant}'.")
    return get_config(variant) if has_variant else get_config()


def config_name(value: str) -> str:
    """Returns NAME, or NAME-VARIANT, for what `load_config` takes."""
    return Path(value).name.replace(".py:", "-").removesuffix(".py")


def flatten(tree: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Returns nested fields under dotted names, such as "train.epochs"."""
    flat: dict[str, Any] = {}
    for name, value in tree.items():
        nested = isinstance(value, Mapping)
        flat |= flatten(value, f"{prefix}{name}.") if nested else {prefix + name: value}
    return flat


def check_field(config: ConfigDict, field: str) -> None:
    """Raises, with the nearest match, unless the dotted name is a field of the config."""
    fields = flatten(config.to_dict())
    if field not in fields:
        nearest = difflib.get_close_matches(field, fields, n=1)
        hint = f"Did you mean {nearest[0]}?" if nearest else "--help lists the fields."
        raise ValueError(f"The config has no field {field}. {hint}")
