"""The `transts` command. It imports JAX only once there is work to do."""

import argparse
import io
import sys
from collections.abc import Sequence
from pathlib import Path

import transts_jax
from transts_jax.cli import calibrating, judging, npc
from transts_jax.core.problems import exit_on_user_error


def _demo(arguments: argparse.Namespace) -> None:
    from transts_jax.core.runtime import use_persistent_cache
    from transts_jax.experiments.example import run_demo

    use_persistent_cache()
    run_demo(arguments.workdir)


def main(argv: Sequence[str] | None = None) -> None:
    """Runs the command."""
    parser = argparse.ArgumentParser(
        prog="transts", description="Trustworthy confidence from noisy labels."
    )
    parser.add_argument("--version", action="version", version=transts_jax.__version__)
    commands = parser.add_subparsers(title="commands", required=True, metavar="COMMAND")
    calibrating.add_commands(commands)
    judging.add_commands(commands)
    npc.add_commands(commands)
    summary = "calibrate the built-in example and write its report"
    demo = commands.add_parser("demo", help=summary, description=summary)
    demo.add_argument("--workdir", type=Path, help="where to write (default: runs/demo)")
    demo.set_defaults(run=_demo)

    arguments = parser.parse_args(argv)
    # A class name that the console cannot show is no reason to fail.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    with exit_on_user_error():
        arguments.run(arguments)
