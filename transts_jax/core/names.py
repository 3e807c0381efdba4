"""Tables from a name to a method, model or data set."""

from collections.abc import Iterator, Mapping
from typing import Generic, TypeVar

Entry = TypeVar("Entry")


class NameTable(Generic[Entry]):
    """A table that lists the choices when a name is unknown, and keeps its built-in ones."""

    def __init__(self, what: str, entries: Mapping[str, Entry]) -> None:
        self._what = what
        self._entries = dict(entries)
        self._built_in = frozenset(entries)

    def __getitem__(self, name: str) -> Entry:
        if not isinstance(name, str) or name not in self._entries:
            raise ValueError(f"Unknown {self._what} {name!r}. Choose from: {', '.join(self)}.")
        return self._entries[name]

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
