"""The table of results."""

import csv
import io
from collections.abc import Sequence
from typing import NamedTuple

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from transts_jax.core.files import PathLike, write_text
from transts_jax.report.result import Result

NOISY_TEST_LABELS = (
    "The test labels are noisy, so these figures measure agreement with them and favour "
    "under-confident methods. Do not rank methods by them."
)


class _Column(NamedTuple):
    heading: str
    scale: int
    digits: int


_COLUMNS = {
    "accuracy": _Column("Accuracy %", 100, 2),
    "ece": _Column("ECE %", 100, 2),
    "adaptive_ece": _Column("Adaptive ECE %", 100, 2),
    "classwise_ece": _Column("Classwise ECE %", 100, 2),
    "nll": _Column("NLL", 1, 3),
    "brier": _Column("Brier %", 100, 2),
    "temperature": _Column("Temperature", 1, 3),
}
HEADINGS = ("Method", *(column.heading for column in _COLUMNS.values()))


def display_cells(result: Result) -> list[str]:
    """Returns a row as people read it, under `HEADINGS`. What is undefined is blank."""
    cells = [result.method]
    if not result.metrics:
        return [*cells, "failed", *[""] * (len(_COLUMNS) - 1)]
    for name, column in _COLUMNS.items():
        value = result.values.get(name)
        cells.append("" if value is None else f"{value * column.scale:.{column.digits}f}")
    return cells


def grouped_notes(results: Sequence[Result]) -> dict[str, str]:
    """Returns each distinct note, with the methods that it concerns."""
    notes = dict.fromkeys(note for result in results for note in result.notes)
    return {note: ", ".join(x.method for x in results if note in x.notes) for note in notes}


def print_table(results: Sequence[Result], title: str, *, test_labels_noisy: bool) -> None:
    """Prints the table, then its notes, on standard output."""
    table = Table(title=Text(title), box=box.SIMPLE_HEAD, padding=(0, 1, 0, 0), show_edge=False)
    table.add_column(HEADINGS[0], no_wrap=True)
    for heading in HEADINGS[1:]:
        table.add_column(heading.replace(" ", "\n", 1), justify="right", no_wrap=True)
    for result in results:
        table.add_row(*map(Text, display_cells(result)))
    # A narrow terminal should wrap the lines rather than cut digits off.
    Console(width=200).print(table)
    notes = [f"{methods}: {note}" for note, methods in grouped_notes(results).items()]
    for note in [NOISY_TEST_LABELS] * test_labels_noisy + notes:
        print(note)


def write_csv(results: Sequence[Result], path: PathLike) -> None:
    """Writes a row for each method, with metrics as fractions."""
    names = dict.fromkeys(name for result in results for name in result.values)
    text = io.StringIO()
    writer = csv.DictWriter(text, ["method", *names, "notes"], lineterminator="\n")
    writer.writeheader()
    for result in results:
        values = {name: f"{x:.7g}" for name, x in result.values.items() if x is not None}
        writer.writerow({"method": result.method, **values, "notes": " ".join(result.notes)})
    write_text(path, text.getvalue())
