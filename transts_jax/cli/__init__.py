"""The `transts` command. It imports JAX only once there is work to do."""

import importlib
import io
import sys
from collections.abc import Sequence

from transts_jax.cli.arguments import create_parser
from transts_jax.core.names import import_file
from transts_jax.core.problems import exit_on_user_error, for_command

# The module and the function that carry out each command.
_COMMANDS = {
    "fit": ("fit", "run_fit"),
    "apply": ("apply", "run_apply"),
    "export": ("apply", "run_export"),
    "evaluate": ("evaluate", "run_evaluate"),
    "compare": ("compare", "run_compare"),
    "report": ("compare", "run_compare"),
    "plan": ("plan", "run_plan"),
    "audit": ("audit", "run_audit"),
    "demo": ("compare", "run_demo"),
    "npc": ("npc", "run_npc"),
}


def main(argv: Sequence[str] | None = None) -> None:
    """Runs the command."""
    arguments = create_parser().parse_args(argv)
    # A class name that the console cannot show is no reason to fail.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    with exit_on_user_error(for_command):
        from transts_jax.core.runtime import use_persistent_cache

        use_persistent_cache()
        for file in arguments.imports:
            import_file(file)
        module, function = _COMMANDS[arguments.command]
        getattr(importlib.import_module(f"{__name__}.{module}"), function)(arguments)
