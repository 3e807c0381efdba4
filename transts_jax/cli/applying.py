"""What `transts apply` does."""

import argparse

from transts_jax.api import load
from transts_jax.cli.inputs import layout_of
from transts_jax.cli.output import check_output, print_json, with_flags
from transts_jax.core.progress import say
from transts_jax.core.runtime import use_persistent_cache
from transts_jax.tables import apply_to_table
from transts_jax.tables.names import listed


def run_apply(arguments: argparse.Namespace) -> None:
    """Writes the calibrated table, and says what is in it."""
    check_output(arguments.out, [arguments.file, arguments.calibrator])
    use_persistent_cache()
    calibrator = load(arguments.calibrator)
    kind = arguments.kind or calibrator.kind
    try:
        done = apply_to_table(calibrator, arguments.file, arguments.out, kind, layout_of(arguments))
    except TypeError as error:
        raise TypeError(with_flags(str(error))) from error
    for note in done.notes:
        say(note)
    if arguments.json:
        print_json({"out": str(arguments.out), **done._asdict()})
    else:
        print(f"Wrote {arguments.out}: {done.num_rows:,} rows with {listed(done.columns)}.")
