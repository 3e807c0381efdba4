"""Comparing names as a person would, whatever their case and spacing."""

import collections
import fnmatch
import re
import unicodedata
from collections.abc import Iterable, Sequence

_WHOLE_NUMBER = re.compile(r"\+?(-?\d{1,18})(?:[.,]0*)?")
_SCIENTIFIC = re.compile(r"-?\d\.\d+e\+\d\d")
_MOST_SHOWN = 8


def fold(name: str) -> str:
    """Returns the same text for `Ankle boot` and ` ankle_boot`, and for `3` and `3.0`."""
    text = unicodedata.normalize("NFKC", name).casefold().replace("−", "-").replace("\u2019", "'")
    text = re.sub(r"[\u200b\ufeff]", "", text)
    # A leading apostrophe is how a spreadsheet is told that a cell is text.
    text = re.sub(r"[\s_]+", " ", text).strip().removeprefix("'")
    if _SCIENTIFIC.fullmatch(text):
        text = str(float(text))
    whole = _WHOLE_NUMBER.fullmatch(text)
    return str(int(whole[1])) if whole else text


def as_integer(name: str) -> int | None:
    """Returns the whole number that the text spells, if it does."""
    folded = fold(name)
    return int(folded) if _WHOLE_NUMBER.fullmatch(folded) else None


def words(name: str) -> set[str]:
    """Returns the runs of letters, in lower case."""
    return set(re.findall(r"[^\W\d_]+", name.casefold()))


def listed(names: Iterable[str]) -> str:
    """Quotes the first few names, for a message."""
    quoted = [repr(name[:60]) for name in names]
    hidden = len(quoted) - _MOST_SHOWN
    return ", ".join(quoted[:_MOST_SHOWN]) + (f" and {hidden:,} more" if hidden > 0 else "")


class NameIndex:
    """Finds a name by its exact spelling first, so that `a` and `A` can be two classes."""

    def __init__(self, names: Sequence[str]) -> None:
        self._exact, self._folded = collections.defaultdict(list), collections.defaultdict(list)
        for index, name in enumerate(names):
            self._exact[name.strip()].append(index)
            self._folded[fold(name)].append(index)

    def matches(self, name: str) -> list[int]:
        """Returns every position that the name could mean."""
        return self._exact.get(name.strip()) or self._folded.get(fold(name), [])

    def find(self, name: str) -> int | None:
        """Returns the position, if there is exactly one."""
        matches = self.matches(name)
        return matches[0] if len(matches) == 1 else None


def select_columns(names: Sequence[str], entries: Iterable[str], flag: str) -> list[int]:
    """Returns the columns that a flag names, directly, in a list with commas or by a pattern."""
    index, chosen = NameIndex(names), []
    for entry in entries:
        for part in [entry] if index.matches(entry) else entry.split(","):
            found = index.matches(part)
            if len(found) > 1:
                raise ValueError(f"{len(found)} columns are named {part!r}. Rename all but one.")
            pattern = part.strip().casefold().replace("[", "[[]")
            found = found or [
                column
                for column, name in enumerate(names)
                if fnmatch.fnmatchcase(name.strip().casefold(), pattern)
            ]
            if not found:
                raise ValueError(f"It has no column {part!r} for {flag}, only {listed(names)}.")
            chosen += found
    return list(dict.fromkeys(chosen))
