"""The flags of `transts fit`, `apply` and `export`."""

import argparse
import json
from pathlib import Path
from typing import Any

from transts_jax.cli import arguments as shared

# Written out, since the table of methods cannot be imported without JAX.
_METHODS = (
    "transts, nts, temperature, vector, matrix, dirichlet, cts, ets, pts, sctl, tva, cpcs, "
    "spline, histogram, bbq or isotonic"
)


def add_commands(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    """Adds the three commands to the subparsers."""
    fit = commands.add_parser(
        "fit",
        help="fit a calibrator on scores and noisy labels",
        description="Fits a calibrator on a classifier's scores for rows that it was not trained "
        "on, and their labels, some of which may be wrong.",
        epilog="example: transts fit scores.csv --label label --kind probs --out model.json",
    )
    shared.add_table_arguments(fit)
    fit.add_argument("--out", type=Path, required=True, metavar="FILE", help="the JSON to write")
    fit.add_argument(
        "--method",
        default="auto",
        metavar="NAME",
        help=f"auto (the default), which also finds the label noise, or {_METHODS}",
    )
    fit.add_argument(
        "--percentile",
        type=float,
        metavar="P",
        help="for transts and nts: the percentile of confidence at which anchors start",
    )
    fit.add_argument(
        "--option",
        type=_option,
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="any other option of the method, such as num_bins=20 or top_label=true",
    )
    shared.add_noise_arguments(fit)
    shared.add_json_argument(fit)
    fit.set_defaults(run=_fit)

    apply = commands.add_parser(
        "apply",
        help="replace the scores of a table with calibrated probabilities",
        description="Replaces the scores with a probability column for each class. Columns are "
        "matched by name, and all the others are copied as they are.",
        epilog="example: transts apply model.json new.csv --out calibrated.csv",
    )
    apply.add_argument("calibrator", type=Path, help="from `transts fit`, `transts npc` or Python")
    apply.add_argument("file", type=Path, help=f"the scores: {shared.FORMATS}")
    apply.add_argument(
        "--out", type=Path, required=True, metavar="FILE", help="its extension sets the format"
    )
    shared.add_kind_argument(apply, required=False)
    shared.add_embeddings_argument(apply)
    shared.add_layout_arguments(apply)
    shared.add_json_argument(apply)
    apply.set_defaults(run=_apply)

    export = commands.add_parser(
        "export",
        help="write a calibrator as an ONNX model",
        description="Writes a calibrator as an ONNX model, to serve it without JAX.",
        epilog="example: transts export model.json --out model.onnx",
    )
    export.add_argument("calibrator", type=Path, help="from `transts fit`, or saved from Python")
    export.add_argument(
        "--out", type=Path, required=True, metavar="FILE", help="the model to write"
    )
    export.add_argument(
        "--binary-score", action="store_true", help="for two classes: take the second's score alone"
    )
    shared.add_json_argument(export)
    export.set_defaults(run=_export)


def _option(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not (name and equals and value):
        raise argparse.ArgumentTypeError(f"expected NAME=VALUE, not {text!r}")
    try:
        values = json.loads(f"[{value.lower()}]")
    except ValueError:
        values = [value]
    return name.replace("-", "_"), values[0] if len(values) == 1 else values


def _fit(arguments: argparse.Namespace) -> None:
    from transts_jax.cli.fitting import run_fit

    run_fit(arguments)


def _apply(arguments: argparse.Namespace) -> None:
    from transts_jax.cli.applying import run_apply

    run_apply(arguments)


def _export(arguments: argparse.Namespace) -> None:
    from transts_jax import export_onnx, load
    from transts_jax.cli.output import check_output

    check_output(arguments.out, [arguments.calibrator])
    if arguments.out.suffix.lower() != ".onnx":
        raise ValueError(f"--out must end in .onnx, unlike {arguments.out}.")
    export_onnx(load(arguments.calibrator), arguments.out, binary_score=arguments.binary_score)
    print(json.dumps({"out": str(arguments.out)}) if arguments.json else f"Wrote {arguments.out}.")
