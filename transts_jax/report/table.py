"""The tables of a comparison, as text and as CSV."""

import csv
import io
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from transts_jax.comparison.results import Result
from transts_jax.core.files import PathLike, write_text
from transts_jax.correction.analyses import Corrections, Suspect
from transts_jax.inputs.text_files import guard_formula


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
_OTHER_COLUMNS = {
    "mce": _Column("Largest gap %", 100, 2),
    "ks": _Column("KS error %", 100, 2),
    "smooth_ece": _Column("Smooth ECE %", 100, 2),
    "debiased_ece": _Column("Debiased ECE %", 100, 2),
    "debiased_rms_error": _Column("Debiased RMS error %", 100, 2),
    "positive_class_ece": _Column("Positive-class ECE %", 100, 2),
    "matrix_error": _Column("Matrix error", 1, 3),
    "overconfidence": _Column("Confidence minus accuracy %", 100, 2),
    "temperature_gap": _Column("Gap to the clean temperature %", 100, 1),
    "entropy": _Column("Entropy", 1, 3),
    "true_class_prob": _Column("Probability of the true class", 1, 4),
    "wrong_label_prob": _Column("Probability of the wrong label", 1, 4),
    "true_class_nll": _Column("NLL of the true class", 1, 3),
    "wrong_label_nll": _Column("NLL of the wrong label", 1, 3),
}
CHANGE_HEADINGS = ("Rows", "Still wrong", "Fixed", "Broken", "Still right")


def _column(name: str) -> _Column:
    return (_COLUMNS | _OTHER_COLUMNS).get(name, _Column(name, 1, 3))


def heading(name: str) -> str:
    """Returns the heading of a metric or another column of numbers."""
    return _column(name).heading


def scale(name: str) -> int:
    """Returns 100 for a column that is shown in percent, or else 1."""
    return _column(name).scale


def format_value(name: str, value: float | None, *, signed: bool = False) -> str:
    """Returns a number as it stands under `heading(name)`. None is blank."""
    if value is None:
        return ""
    return f"{value * scale(name):{'+' if signed else ''}.{_column(name).digits}f}"


def displayed(results: Sequence[Result]) -> tuple[list[str], list[list[str]]]:
    """Returns the headings and the rows as people read them, without columns that are all blank."""
    names = [x for x in _COLUMNS if any(result.values.get(x) is not None for result in results)]

    def cell(name: str, result: Result) -> str:
        if not result.metrics:
            return "failed" if name == names[0] else ""
        if name == "ece":
            return format_with_range(name, result.values)
        return format_value(name, result.values.get(name))

    rows = [[result.method, *(cell(name, result) for name in names)] for result in results]
    return ["Method", *map(heading, names)], rows


def format_with_range(name: str, values: Mapping[str, float | None]) -> str:
    """Returns a number, followed by its interval if it has one."""
    text = format_value(name, values.get(name))
    low, high = values.get(f"{name}_low"), values.get(f"{name}_high")
    if low is None or high is None:
        return text
    digits = _column(name).digits - 1
    return f"{text} ({low * scale(name):.{digits}f}–{high * scale(name):.{digits}f})"


def grouped_notes(results: Sequence[Result]) -> dict[str, str]:
    """Returns each distinct note, with the methods that it concerns."""
    notes = dict.fromkeys(note for result in results for note in result.notes)
    return {note: ", ".join(x.method for x in results if note in x.notes) for note in notes}


def print_cells(headings: Sequence[str], rows: Iterable[Sequence[str]], title: str = "") -> None:
    """Prints a table of literal text on standard output."""
    table = Table(title=Text(title), box=box.SIMPLE_HEAD, padding=(0, 1, 0, 0), show_edge=False)
    table.add_column(headings[0], no_wrap=True)
    for text in headings[1:]:
        table.add_column(text.replace(" ", "\n", 1), justify="right", no_wrap=True)
    for row in rows:
        table.add_row(*map(Text, row))
    # A narrow terminal should wrap the lines rather than cut digits off.
    Console(width=max(200, 24 * len(headings))).print(table)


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


def change_rows(corrections: Corrections) -> list[list[str]]:
    """The cells under `CHANGE_HEADINGS`."""
    return [[rows, *(f"{x:,}" for x in counts)] for rows, counts in corrections.changes.items()]


def write_suspects(corrections: Corrections, path: PathLike) -> None:
    """Writes all the training labels that NPC doubts, as CSV."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(Suspect._fields)
    for suspect in corrections.suspects:
        writer.writerow([*map(guard_formula, suspect[:3]), *(f"{x:.4f}" for x in suspect[3:])])
    write_text(path, text.getvalue())
