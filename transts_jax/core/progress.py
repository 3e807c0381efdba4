"""Telling the user how long work is going, on standard error."""

import contextlib
import time
from collections.abc import Callable, Iterator

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

_SECONDS_BETWEEN_LOG_LINES = 30
_muted = False


def mute() -> None:
    """Silences this process, as all hosts but the first should be."""
    global _muted
    _muted = True


def say(message: str) -> None:
    """Prints a line as it is, above any progress bar."""
    console = Console(stderr=True, soft_wrap=True, quiet=_muted)
    console.print(message, markup=False, highlight=False, emoji=False)


@contextlib.contextmanager
def progress_bar(title: str, total: int, done: int = 0) -> Iterator[Callable[[str], None]]:
    """Yields a function to call, with a status, after each unit of work.

    A log file cannot redraw a bar, so it gets a line now and then.
    """
    console = Console(stderr=True, quiet=_muted)
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeRemainingColumn(elapsed_when_finished=True),
        TextColumn("{task.fields[status]}", markup=False),
    )
    with Progress(*columns, console=console, refresh_per_second=2) as progress:
        task = progress.add_task(title, total=total, completed=done, status="")
        last_line = time.monotonic()

        def advance(status: str) -> None:
            nonlocal last_line
            progress.update(task, advance=1, status=status)
            if (
                not console.is_terminal
                and time.monotonic() > last_line + _SECONDS_BETWEEN_LOG_LINES
            ):
                last_line = time.monotonic()
                say(f"{title} {progress.tasks[0].percentage:.0f}%: {status}")

        yield advance
