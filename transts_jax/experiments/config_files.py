"""Loading the files in `configs/`, and reading and setting their fields by dotted name."""

import ast
import difflib
import functools
import inspect
import runpy
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from transts_jax.experiments.config import OPEN_SECTIONS, default_config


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


@functools.cache
def default_fields() -> Mapping[str, Any]:
    """The default of every field, under its dotted name."""
    return flatten(default_config().to_dict())


def is_own_option(field: str) -> bool:
    """Whether the dotted name can only be an option that a part declares for itself."""
    section, _, name = field.rpartition(".")
    return section in OPEN_SECTIONS and name.isidentifier() and field not in default_fields()


def own_options(config: ConfigDict, *sections: str) -> list[str]:
    """Returns the dotted names of the fields that have been added to these sections."""
    fields = (f"{section}.{name}" for section in sections for name in config[section])
    return [field for field in fields if field not in default_fields()]


def check_field(config: ConfigDict, field: str) -> None:
    """Raises, with the nearest match, unless the config can have a field of this dotted name."""
    fields = flatten(config.to_dict())
    if field not in fields and not is_own_option(field):
        nearest = difflib.get_close_matches(field, fields, n=1)
        hint = f"Did you mean {nearest[0]}?" if nearest else "--help lists the fields."
        raise ValueError(f"The config has no field {field}. {hint}")


def set_field(config: ConfigDict, field: str, value: Any) -> None:
    """Sets a field by its dotted name. A part's own option is added if the config lacks it."""
    if is_own_option(field):
        section, _, name = field.rpartition(".")
        with config[section].unlocked():
            # The part decides the option's type, so an earlier 1 must not forbid 0.5.
            if name in config[section]:
                del config[section][name]
            config[section][name] = value
        return
    try:
        config.update_from_flattened_dict({field: value})
    except KeyError:
        check_field(config, field)
        raise
    except TypeError as error:
        raise TypeError(f"{field} cannot be {value!r}. {error}") from error


def parse_value(text: str) -> Any:
    """Reads a value from the command line: a Python literal, `true` or `false`, or else text."""
    try:
        return ast.literal_eval({"true": "True", "false": "False"}.get(text, text))
    except (ValueError, SyntaxError):
        return text
