"""Tables from a name to a method, model or data set, and the user's files that add to them."""

import hashlib
import importlib.util
import sys
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Generic, TypeVar

Entry = TypeVar("Entry")

IF_YOUR_OWN = "If it is your own, first import the file that registers it (--import FILE)."


def check_choice(what: str, name: object, choices: Iterable[str], remedy: str = "") -> None:
    """Raises, with a list of the choices, unless the name is one of them."""
    known = list(choices)
    if not isinstance(name, str) or name not in known:
        raise ValueError(
            f"Unknown {what} {name!r}. Choose from: {', '.join(known)}. {remedy}".strip()
        )


class NameTable(Generic[Entry]):
    """A table that lists the choices when a name is unknown, and keeps its built-in ones."""

    def __init__(self, what: str, entries: Mapping[str, Entry]) -> None:
        self._what = what
        self._entries = dict(entries)
        self._built_in = frozenset(entries)

    def __getitem__(self, name: str) -> Entry:
        self.check(name)
        return self._entries[name]

    def __contains__(self, name: object) -> bool:
        return name in self._entries

    def check(self, name: object) -> None:
        """Raises, with a list of the choices, unless the name is in the table."""
        check_choice(self._what, name, self, IF_YOUR_OWN)

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def is_built_in(self, name: str) -> bool:
        return name in self._built_in

    def register(self, name: str, entry: Entry) -> None:
        """Adds an entry, which can then be used wherever the built-in names can.

        It replaces an earlier call's, because config files and notebook cells run more than once.
        """
        if self.is_built_in(name):
            raise ValueError(f"The {self._what} {name!r} is built in. Choose another name.")
        self._entries[name] = entry


def import_file(file: str | Path) -> None:
    """Imports a user's Python file, once, so that what it registers can be chosen by name."""
    path = Path(file).expanduser().resolve()
    name = f"_transts_import_{hashlib.sha256(bytes(path)).hexdigest()[:8]}"
    spec = importlib.util.spec_from_file_location(name, path)
    if not (path.is_file() and spec and spec.loader):
        raise FileNotFoundError(f"--import takes a Python file, and {file} is not one.")
    if name in sys.modules:
        return
    # As for a script, the files beside it can be imported. They come last, and so hide nothing.
    sys.path.append(str(path.parent))
    sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(sys.modules[name])
    except BaseException:
        del sys.modules[name]
        raise
