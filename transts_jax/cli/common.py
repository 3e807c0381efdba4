"""What the commands share: reading a table by its flags, and where and how they write."""

import argparse
import csv
import dataclasses
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from transts_jax.api import Calibrator
from transts_jax.api.calibrator import to_plain
from transts_jax.core.problems import for_command
from transts_jax.core.progress import say
from transts_jax.inputs.checks import check_transition
from transts_jax.noise.matrix_file import load_named_matrix
from transts_jax.tables import LabelledScores, Layout, read_labelled_table
from transts_jax.tables.names import NameIndex, as_integer, listed
from transts_jax.transition import ESTIMATORS


def layout_of(arguments: argparse.Namespace) -> Layout:
    """Collects the flags that describe the table."""
    given: dict[str, Any] = {
        field.name: getattr(arguments, field.name, field.default)
        for field in dataclasses.fields(Layout)
    }
    # As in a CSV, quotes protect a comma within a name.
    given["classes"] = [name.strip() for name in next(csv.reader([given["classes"] or ""]), [])]
    given |= {
        name: tuple(given[name] or ()) for name in ("label", "scores", "embeddings", "classes")
    }
    return Layout(**given)


def read_labelled(
    arguments: argparse.Namespace, calibrator: Calibrator | None = None
) -> LabelledScores:
    """Reads the table and says its notes. With a calibrator, columns follow its classes."""
    kind = arguments.kind or (calibrator and calibrator.kind)
    if not kind:
        raise ValueError("Say what the scores are, with --kind logits or --kind probs.")
    table = read_labelled_table(arguments.file, kind, layout_of(arguments), calibrator)
    for note in table.notes:
        say(note)
    return table


def noise_options(arguments: argparse.Namespace, table: LabelledScores) -> dict[str, Any]:
    """Returns `noise_rate` or `transition` as a keyword of `fit`, if either flag was given."""
    if arguments.noise_rate is not None:
        return {"noise_rate": arguments.noise_rate}
    if (source := arguments.transition) is None:
        return {}
    if source in ESTIMATORS:
        return {"transition": source}
    if not Path(source).expanduser().exists():
        raise ValueError(
            f"--transition {source} is neither a file nor one of {', '.join(ESTIMATORS)}."
        )
    matrix, names = load_named_matrix(source)
    if names is not None and len(names) == table.num_classes:
        order = _order_of_classes(names, table, source)
        matrix = matrix[np.ix_(order, order)]
    return {"transition": check_transition(matrix, table.num_classes, f"the matrix in {source}")}


def _order_of_classes(names: list[str], table: LabelledScores, source: str) -> list[int]:
    positions = list(range(table.num_classes))
    classes, index = table.class_names or [str(x) for x in positions], NameIndex(names)
    order = [place for name in classes if (place := index.find(name)) is not None]
    if len(set(order)) == len(classes):
        return order
    if table.class_names is None or list(map(as_integer, names)) == positions:
        return positions
    raise ValueError(f"{source} has the classes {listed(names)}, not {listed(classes)}.")


def print_json(value: Any) -> None:
    """Prints strict JSON: arrays become lists, and NaN and infinity become null."""
    print(json.dumps(to_plain(value), indent=2, allow_nan=False))


def say_warnings(warnings: Iterable[str]) -> list[str]:
    """Prints each warning once on standard error, naming flags, and returns them as printed."""
    worded = list(dict.fromkeys(map(for_command, warnings)))
    for warning in worded:
        say(f"warning: {warning}")
    return worded


def check_output(output: Path, inputs: Iterable[Path | str | None]) -> None:
    """Raises if `output` is a folder or one of the inputs. Inputs that are no file are skipped."""
    if output.is_dir():
        raise ValueError(f"{output} is a folder. Give --out the name of a file.")
    if blocking := [folder for folder in output.parents if folder.is_file()]:
        raise ValueError(f"--out cannot lie within {blocking[0]}, which is a file.")
    if not output.exists():
        return
    if not output.is_file():
        raise ValueError(f"{output} is not an ordinary file. Give --out the name of one.")
    for source in inputs:
        if source is not None and Path(source).is_file() and output.samefile(source):
            raise ValueError(f"{output} is also an input, and would be lost. Choose another --out.")
