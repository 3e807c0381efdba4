"""Short training runs on the digits."""

import json

import orbax.checkpoint as ocp

from tests.processes import DIGITS
from transts_jax.experiments import default_config
from transts_jax.experiments.config_files import load_config


def short_config(**fields):
    """Fields are named as in `train__epochs=3`."""
    config = default_config()
    config.model.width, config.train.epochs, config.train.batch_size = 16, 2, 64
    config.update_from_flattened_dict({name.replace("__", "."): x for name, x in fields.items()})
    return config


def digits_config(fields):
    config = load_config(DIGITS.removeprefix("--config="))
    config.update_from_flattened_dict(fields)
    return config


def digits_flags(fields):
    """The command line that gives `digits_config(fields)`."""
    return [DIGITS, *(f"--config.{name}={value}" for name, value in fields.items())]


def checkpoint_steps(workdir):
    names = [path.name for path in workdir.glob("checkpoints/*")]
    return sorted(int(name) for name in names if name.isdigit())


def checkpoint_arrays(workdir):
    step = checkpoint_steps(workdir)[-1]
    return ocp.StandardCheckpointer().restore(workdir / f"checkpoints/{step}/arrays")


def read_curves(workdir):
    return [json.loads(line) for line in (workdir / "curves.jsonl").read_text().splitlines()]
