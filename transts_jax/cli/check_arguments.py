"""The flags for planning checks and for using their answers."""

import argparse
from pathlib import Path
from typing import Any


def names(text: str) -> list[str]:
    """Splits a list with commas."""
    return [name.strip() for name in text.split(",") if name.strip()]


def _hints(text: str) -> list[str]:
    if not set(names(text)) <= {"label", "prediction"}:
        raise argparse.ArgumentTypeError(f"expected label, prediction or both, not {text!r}")
    return names(text)


def _level(text: str) -> float:
    try:
        share = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
        if 0 < share < 1:
            return share
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"expected a share such as 0.9 or 90%, not {text!r}")


def add_check_arguments(parser: argparse.ArgumentParser) -> None:
    """Adds the flags that bring the answers to checks, and say how their rows were chosen."""
    group = parser.add_argument_group("verified rows")
    group.add_argument(
        "--answers",
        type=Path,
        action="append",
        default=[],
        metavar="FILE",
        help="a sheet from `transts plan`, filled in; repeat it for each round",
    )
    group.add_argument(
        "--answer-column", metavar="COLUMN", help="where the answers are (default: true_class)"
    )
    choice = group.add_mutually_exclusive_group()
    choice.add_argument(
        "--plan",
        type=Path,
        metavar="FILE",
        help="the plan of the latest round (default: the one named like the last --answers)",
    )
    choice.add_argument(
        "--random-sample",
        action="store_true",
        help="the rows of --verified were drawn at random with equal chances, and none was skipped",
    )


def add_slice_argument(parser: argparse.ArgumentParser) -> None:
    """Adds --by."""
    parser.add_argument("--by", metavar="COLUMN", help="also give figures for each of its values")


def add_plan(commands: Any) -> argparse.ArgumentParser:
    """Adds `transts plan` with the flags that are its own."""
    plan = commands.add_parser(
        "plan",
        help="write a sheet of rows whose true class is worth checking",
        description="Draws rows at random, and writes them to a sheet with an empty column for "
        "their true class. Their chances go into a second file, the plan, beside the sheet.",
        epilog="example: transts plan scores.csv --label label --kind probs --out checks.xlsx",
    )
    plan.add_argument(
        "--out", type=Path, required=True, metavar="FILE", help="the sheet, such as a CSV or xlsx"
    )
    plan.add_argument("--rows", type=int, default=200, metavar="N", help="how many (default: 200)")
    plan.add_argument("--extend", type=Path, metavar="PLAN", help="add a round to this plan")
    plan.add_argument(
        "--columns",
        action="append",
        default=[],
        metavar="COLUMNS",
        help="the table's columns to copy (default: all that do not hint at the answer)",
    )
    plan.add_argument(
        "--show",
        type=_hints,
        default=[],
        metavar="label,prediction",
        help="also show these, though they sway whoever checks",
    )
    plan.add_argument("--uniform", action="store_true", help="give every row the same chance")
    plan.add_argument("--seed", type=int, default=0, help="for the draw (default: 0)")
    return plan


def add_audit(commands: Any) -> argparse.ArgumentParser:
    """Adds `transts audit` with the flags that are its own."""
    audit = commands.add_parser(
        "audit",
        help="turn checked rows into a true accuracy, a safe threshold and prediction sets",
        description="Measures a model and its labels against the checked rows. Without them, the "
        "same figures are only estimated.",
        epilog="example: transts audit scores.csv --label label --kind probs --answers checks.xlsx "
        "--out model.json",
    )
    audit.add_argument(
        "--out", type=Path, metavar="FILE", help="write the calibrator and its rules, as JSON"
    )
    for flag, default, meaning in (
        ("--precision", 0.95, "the share of accepted predictions that must be right"),
        ("--coverage", 0.9, "the share of prediction sets that must hold the true class"),
        ("--level", 0.9, "how often a range or a threshold must hold"),
    ):
        words = f"{meaning} (default: {default})"
        audit.add_argument(flag, type=_level, default=default, metavar="SHARE", help=words)
    audit.add_argument(
        "--per-class",
        action="store_true",
        help="give each class's precision and recall, and make the sets cover each class",
    )
    audit.add_argument(
        "--against", type=Path, metavar="FILE", help="another model's table of the same rows"
    )
    audit.add_argument(
        "--keep-top-class", action="store_true", help="never change the predicted class"
    )
    add_slice_argument(audit)
    add_check_arguments(audit)
    return audit
