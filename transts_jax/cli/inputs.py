"""From the shared flags to arrays and keywords."""

import argparse
import csv
import dataclasses
from pathlib import Path
from typing import Any

import numpy as np

from transts_jax.api import Calibrator
from transts_jax.inputs.checks import check_transition
from transts_jax.noise.matrix_file import load_named_matrix
from transts_jax.tables import LabelledScores, Layout, read_labelled_table
from transts_jax.tables.names import NameIndex, as_integer, listed
from transts_jax.transition import ESTIMATORS

__all__ = ["LabelledScores", "layout_of", "noise_options", "read_labelled"]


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
    """Reads the table. With a calibrator, the columns come back in the order of its classes."""
    kind = arguments.kind or (calibrator and calibrator.kind)
    if not kind:
        raise ValueError("Say what the scores are, with --kind logits or --kind probs.")
    return read_labelled_table(arguments.file, kind, layout_of(arguments), calibrator)


def noise_options(arguments: argparse.Namespace, table: LabelledScores) -> dict[str, Any]:
    """Returns `noise_rate` or `transition` as a keyword of `fit`, if either flag was given."""
    if arguments.noise_rate is not None:
        return {"noise_rate": arguments.noise_rate}
    if (source := arguments.transition) is None:
        return {}
    if source in list(ESTIMATORS):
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
