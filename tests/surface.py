"""Describes the public surface. `python -m tests.surface > FILE` records it for a release."""

import importlib
import inspect
import json

PACKAGES = (
    *("", "functional", "calibrators", "transition", "metrics", "correction", "report"),
    *("data", "studies", "noise", "models", "api", "sweeps", "tables", "scores"),
    *("experiments", "training.losses"),
)
# What the manual, the examples and the configs use beyond those packages' `__all__`.
MODULES = ("experiments.recipes", "noise.matrices", "studies.papers")
OTHERS = (
    "experiments.config_files:load_config",
    "experiments.example:load_example",
    "experiments.scripts:calibrate_main",
    "experiments.scripts:train_main",
    "models.pretrained:load_pretrained",
    "studies.command:main",
    "training.methods:TRAINERS",
    "training.methods.standard:Standard",
    "training.network:whole_batch",
    "training.network:Network",
    "training.stages:Stage",
    "training.stages:Stages",
)


def module(name):
    return importlib.import_module(f"transts_jax.{name}".rstrip("."))


def find(path):
    home, name = path.split(":")
    found = module(home)
    for part in name.split("."):
        found = getattr(found, part)
    return found


def parameters(value):
    """Each parameter's kind, name and default, or None for what cannot be called."""
    if not callable(value):
        return None
    try:
        signature = inspect.signature(value)
    except ValueError:
        return None

    def plain(parameter):
        simple = isinstance(parameter.default, bool | int | float | str | tuple | None)
        keep = simple or parameter.default is parameter.empty
        return parameter.replace(
            annotation=parameter.empty, default=parameter.default if keep else ...
        )

    return [f"{x.kind.name.lower()} {plain(x)}" for x in signature.parameters.values()]


def public_paths():
    paths = [f"{home}:{name}" for home in PACKAGES for name in module(home).__all__]
    for home in MODULES:
        for name, value in vars(module(home)).items():
            is_own = getattr(value, "__module__", None) == module(home).__name__ or name.isupper()
            if is_own and not name.startswith("_"):
                paths.append(f"{home}:{name}")
    return [*paths, *OTHERS]


def describe():
    from transts_jax.experiments.config_files import flatten

    names, tables = {}, {}
    for path in public_paths():
        value = find(path)
        names[path] = parameters(value)
        if type(value).__name__ == "NameTable":
            tables[path] = list(value)
        for owner in value.__mro__ if inspect.isclass(value) else ():
            if owner.__module__.startswith("transts_jax"):
                members = [x for x in vars(owner) if not x.startswith("_") and hasattr(value, x)]
                names |= {f"{path}.{x}": parameters(getattr(value, x)) for x in members}
    config = flatten(find("experiments:default_config")().to_dict())
    return {"names": names, "tables": tables, "config": config}


if __name__ == "__main__":
    sections = (
        f'"{title}": {{\n'
        + ",\n".join(f" {json.dumps(x)}: {json.dumps(y)}" for x, y in part.items())
        for title, part in describe().items()
    )
    print("{" + "\n},\n".join(sections) + "\n}}")
