"""The commands that score predictions: `evaluate`, `compare` and `report`."""

import argparse
from pathlib import Path
from typing import Any

from transts_jax.cli.arguments import (
    add_embeddings_argument,
    add_json_argument,
    add_noise_arguments,
    add_table_arguments,
)

_CORRECTED = (
    "Noisy labels reward under-confidence, so without --clean-labels the metrics are corrected "
    "for the noise by one matrix."
)


def _evaluate(arguments: argparse.Namespace) -> None:
    from transts_jax.cli.evaluating import evaluate

    evaluate(arguments)


def _compare(arguments: argparse.Namespace) -> None:
    from transts_jax.cli.comparing import compare

    compare(arguments)


def _add_command(commands: Any, name: str, summary: str) -> argparse.ArgumentParser:
    description = f"{summary[0].upper()}{summary[1:]}. {_CORRECTED}"
    parser = commands.add_parser(name, help=summary, description=description)
    add_table_arguments(parser)
    add_noise_arguments(parser)
    add_json_argument(parser)
    return parser


def _add_comparison_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--methods",
        metavar="NAME,...",
        help="the methods, or 'all'; NAME+noise is fitted through the noise (default: a few)",
    )
    parser.add_argument(
        "--holdout",
        type=float,
        default=0.5,
        metavar="SHARE",
        help="the share of rows to score on (default: 0.5)",
    )
    parser.add_argument("--seed", type=int, default=0, help="for the split (default: 0)")
    parser.add_argument(
        "--rank-by",
        choices=("ece", "adaptive_ece", "brier", "nll"),
        default="ece",
        help="the metric that orders the table (default: ece)",
    )


def add_commands(commands: Any) -> None:
    """Adds the three commands to the subparsers."""
    evaluate = _add_command(commands, "evaluate", "measure how well a table is calibrated")
    evaluate.add_argument(
        "--calibrator", type=Path, metavar="FILE", help="apply this calibrator first"
    )
    add_embeddings_argument(evaluate)
    evaluate.set_defaults(run=_evaluate)

    compare = _add_command(commands, "compare", "rank calibration methods on held-out rows")
    _add_comparison_arguments(compare)
    compare.set_defaults(run=_compare, out=None)

    report = _add_command(commands, "report", "compare methods and explain the result in a page")
    _add_comparison_arguments(report)
    report.add_argument(
        "--out",
        type=Path,
        default=Path("report.html"),
        metavar="FILE",
        help="the HTML page to write (default: report.html)",
    )
    report.set_defaults(run=_compare)
