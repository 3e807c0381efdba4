"""Groups of columns whose names differ only in the class, such as `prob_cat` and `prob_dog`."""

import collections
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from transts_jax.tables.names import as_integer, words

_KIND_WORDS = {
    "logits": {"logit", "logits", "logprob", "logprobs", "logp", "log", "margin"},
    "probs": {"p", "pr", "prob", "probs", "proba", "probability", "probabilities", "softmax"},
}
_SCORE_WORDS = set().union(
    *_KIND_WORDS.values(), {"score", "scores", "pred", "preds", "prediction", "predictions"}
) | {"output", "outputs", "class", "conf", "confidence"}
_ID = re.compile(
    r"(|.*[ _.-])(id|idx|index|uuid)|unnamed: \d+|__index_level_\d+__|ids|row|file|filename|path|",
    re.IGNORECASE,
)
_SEPARATOR = re.compile(r"[\s_.:/=-]")


class Family(NamedTuple):
    """Positions in a list of names, with what is left of each name without the shared part."""

    affix: str
    members: list[int]
    stems: list[str]

    def keep(self, kept: Sequence[bool]) -> "Family":
        """Returns the family of the marked members."""
        return self.take([index for index, keep in enumerate(kept) if keep])

    def take(self, indices: Sequence[int]) -> "Family":
        """Returns the family of these members, in this order."""
        members, stems = [self.members[x] for x in indices], [self.stems[x] for x in indices]
        return Family(self.affix, members, stems)

    @property
    def numbered(self) -> bool:
        """Whether every stem is a whole number."""
        return all(as_integer(stem) is not None for stem in self.stems)

    @property
    def says_scores(self) -> bool:
        """Whether the shared part is a word for scores."""
        return says_scores(self.affix)

    @property
    def preference(self) -> tuple[int, ...]:
        """Is highest for `prob_*` among `prob*`, `prob_*` and `prob_red_*`."""
        other_words = words(self.affix) - _SCORE_WORDS
        return len(self.members), self.numbered, -len(other_words), len(self.affix)


def looks_like_id(name: str) -> bool:
    """Whether the name is that of an index or an identifier, or is empty."""
    return _ID.fullmatch(name.strip()) is not None


def says_scores(name: str) -> bool:
    """Whether the name has a word for scores of either kind."""
    return bool(words(name) & _SCORE_WORDS)


def says_kind(name: str, kind: str) -> bool:
    """Whether the name has a word for this kind of score. `log_prob` is one for logits."""
    is_logits = bool(words(name) & _KIND_WORDS["logits"])
    return (
        is_logits if kind == "logits" else not is_logits and bool(words(name) & _KIND_WORDS[kind])
    )


def splits(name: str) -> Iterator[tuple[str, str]]:
    """Yields each way to read a name as an affix, with `*` for the class, and a stem."""
    name = name.strip()
    yield "*", name
    if bracketed := re.fullmatch(r"(.*?[(\[])(.+)([)\]])", name):
        yield f"{bracketed[1]}*{bracketed[3]}", bracketed[2]
    if numbered := re.fullmatch(r"(.*[^\W\d_])(\d+)", name):
        yield f"{numbered[1]}*", numbered[2]
    for gap in _SEPARATOR.finditer(name):
        if gap.start() and gap.end() < len(name):
            yield f"{name[: gap.end()]}*", name[gap.end() :].strip()
            yield f"*{name[gap.start() :]}", name[: gap.start()].strip()


def find_families(names: Sequence[str]) -> list[Family]:
    """Returns every family. The first is that of all the names, with nothing removed."""
    groups = collections.defaultdict(list)
    for index, name in enumerate(names):
        for affix, stem in splits(name):
            groups[affix.casefold()].append((index, stem))
    return [
        Family(affix, [index for index, _ in group], [stem for _, stem in group])
        for affix, group in groups.items()
    ]
