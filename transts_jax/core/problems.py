"""How the package tells its user that something is wrong."""

import contextlib
import os
import warnings
from collections.abc import Iterator


class CalibrationWarning(UserWarning):
    """A result was produced, but there is a reason to doubt it."""


def quietly() -> contextlib.AbstractContextManager[object]:
    """Silences a fit's warnings, for callers that show them from its diagnostics."""
    return warnings.catch_warnings(action="ignore", category=CalibrationWarning)


class MissingExtraError(ImportError):
    """A feature needs packages that the base install leaves out."""


@contextlib.contextmanager
def needs_extra(extra: str, purpose: str) -> Iterator[None]:
    """Turns a failed import into a message that names the extra to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"{purpose} needs the '{extra}' extra ({error.name} is not installed). "
            f"In a clone of the project, run: pip install '.[{extra}]'"
        ) from error


@contextlib.contextmanager
def exit_on_user_error() -> Iterator[None]:
    """Ends a command with one line in place of a traceback, unless TRANSTS_TRACEBACK is set."""
    try:
        yield
    except (ValueError, TypeError, OSError, FloatingPointError, MissingExtraError) as error:
        if os.environ.get("TRANSTS_TRACEBACK"):
            raise
        raise SystemExit(f"error: {error}") from error
    except KeyboardInterrupt:
        raise SystemExit(130) from None
