"""Deciding which columns of numbers are scores, and of which classes."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from transts_jax.scores.checks import Floats
from transts_jax.tables.families import (
    SCORE_WORDS,
    Family,
    find_families,
    looks_like_id,
    says_kind,
)
from transts_jax.tables.names import NameIndex, as_integer, fold, listed, words
from transts_jax.tables.probabilities import sum_to_one
from transts_jax.tables.score_columns import Candidates


def choose_scores(
    candidates: Candidates, sample: Floats, kind: str, label_counts: Mapping[str, int]
) -> Family:
    """Returns the score columns, with their classes as stems. Numbered classes are sorted.

    Args:
        candidates: The columns to choose from.
        sample: Some of their rows.
        kind: "logits" or "probs".
        label_counts: How often each label occurs. Empty if there are none.
    """
    families = find_families(candidates.names)
    if candidates.certain:
        families = [x for x in families if len(x.members) == len(candidates.names)]
    counts: dict[str, int] = {}
    for label, count in label_counts.items():
        counts[fold(label)] = counts.get(fold(label), 0) + count

    def coverage(family: Family) -> int:
        return sum(counts.get(stem, 0) for stem in set(map(fold, family.stems)))

    several = [(coverage(x), x) for x in families if len(x.members) > 1]
    best = max((covered for covered, _ in several), default=0)
    if 2 * best > sum(counts.values()):
        options = [family for covered, family in several if covered == best]
        family = _only(options, candidates, sample, kind)
        if not candidates.certain:
            family = _without_strangers(
                family, [fold(x) in counts for x in family.stems], sample, kind
            )
    else:
        family = _by_looks(families, candidates, sample, kind)
    if len(family.members) > 1:
        index = NameIndex(family.stems)
        if repeated := [stem for stem in family.stems if index.find(stem) is None]:
            raise ValueError(f"Two columns hold scores of {repeated[0]!r}. Rename or remove one.")
    if not family.numbered:
        return family
    order = np.argsort([as_integer(stem) or 0 for stem in family.stems], kind="stable")
    return Family(
        family.affix, [family.members[x] for x in order], [family.stems[x] for x in order]
    )


def _only(options: list[Family], candidates: Candidates, sample: Floats, kind: str) -> Family:
    """Chooses among sets of columns, such as `logit_*` and `prob_*`, by name and then by value."""
    tests: list[Callable[[Family], bool]] = [
        lambda family: says_kind(family.affix, kind),
        lambda family: sum_to_one(sample[:, family.members]) == (kind == "probs"),
    ]
    for test in tests:
        options = list(filter(test, options)) or options
    widest = max(options, key=lambda x: (len(x.members), x.numbered, -len(x.affix)))
    if rivals := [x for x in options if not set(x.members) <= set(widest.members)]:
        first, second = (candidates.names[x.members[0]] for x in (widest, rivals[0]))
        raise ValueError(
            f"The scores could be the columns like {first!r} or those like {second!r}. Choose "
            f"with --scores, as in --scores '{widest.affix}'."
        )
    return widest


def _has_fractions(sample: Floats) -> list[bool]:
    with np.errstate(invalid="ignore"):
        return (sample % 1 > 0).any(axis=0).tolist()


def _without_strangers(family: Family, labelled: list[bool], sample: Floats, kind: str) -> Family:
    """Settles the columns that no label names: each is a rare class, or is no score at all."""
    core = family.keep(labelled)
    if core.numbered:
        return family.keep([as_integer(stem) is not None for stem in family.stems])
    values = sample[:, family.members]
    inside = [min(core.members) <= member <= max(core.members) for member in family.members]
    likely = [
        named
        or family.affix != "*"
        or (not looks_like_id(stem) and (fractions or (within and zero)))
        for named, stem, fractions, within, zero in zip(
            labelled, family.stems, _has_fractions(values), inside, ~values.any(axis=0), strict=True
        )
    ]
    wide = family.keep(likely)
    between = family.keep([a and b for a, b in zip(likely, inside, strict=True)])
    if kind == "probs":
        return next((x for x in (wide, between, core) if sum_to_one(sample[:, x.members])), wide)
    if family.affix == "*" and (unsure := [x for x in wide.stems if x not in set(between.stems)]):
        raise ValueError(
            f"No row is labelled {listed(unsure)}, so such a column may be a rare class or no "
            "score at all. Name the score columns with --scores."
        )
    return wide


def _by_looks(families: list[Family], candidates: Candidates, sample: Floats, kind: str) -> Family:
    """For when the labels do not name the columns: they are positions, or there is one score."""
    names, fractions = candidates.names, _has_fractions(sample)
    options = [
        family
        for family in families
        if family.affix != "*" and (family.says_scores or (family.numbered and family.stems[1:]))
        if candidates.certain or any(fractions[x] for x in family.members) or not any(fractions)
    ]
    several = [family for family in options if len(family.members) > 1]
    if several:
        return _only([x for x in several if x.says_scores] or several, candidates, sample, kind)
    everything = families[0]
    if candidates.certain:
        return everything
    numbered = everything.keep([as_integer(name) is not None for name in names])
    if len(numbered.members) > 1:
        return numbered.keep([fractions[x] or x > 0 or kind == "probs" for x in numbered.members])
    named = everything.keep([not looks_like_id(name) for name in names])
    family = named.keep([fractions[x] for x in named.members])
    if kind == "probs" and len(family.members) != 1:
        # A class that is never predicted has only zeros.
        bounded = named.keep([not (sample[:, x] > 1).any() for x in named.members])
        choices = (x for x in (bounded, family, named) if sum_to_one(sample[:, x.members]))
        if found := next(choices, None):
            return found
    family = family if family.members else named
    if not family.members:
        raise ValueError(f"None of {listed(names)} seems to hold scores. Name them with --scores.")
    worded = family.keep([bool(words(stem) & SCORE_WORDS) for stem in family.stems])
    if not worded.members or len(family.members) == 1:
        return family
    of_kind = worded.keep([says_kind(stem, kind) for stem in worded.stems])
    if len(of_kind.members) == 1 and (len(family.members) == 2 or kind == "probs"):
        return of_kind
    raise ValueError(
        f"Any of {listed(family.stems)} could be scores, or not. Name those that are with --scores."
    )


def match_classes(
    candidates: Candidates, sample: Floats, kind: str, classes: Sequence[str]
) -> Family | None:
    """Returns the columns that are named for these classes, in their order, if all are there."""
    complete, closest = [], list(classes)
    for family in find_families(candidates.names):
        if 2 * len(family.members) < len(classes):
            continue
        index = NameIndex(family.stems)
        found = [index.find(name) for name in classes]
        missing = [name for name, place in zip(classes, found, strict=True) if place is None]
        closest = min(closest, missing, key=len)
        if missing or len(set(found)) < len(found):
            continue
        members = [family.members[place] for place in found if place is not None]
        extra = [family.stems[x] for x in sorted(set(range(len(family.stems))) - set(found))]
        if not (candidates.certain or family.says_scores):
            numbered = as_integer(classes[0]) is not None
            extra = [stem for stem in extra if numbered and as_integer(stem) is not None]
        if extra and (kind == "logits" or not sum_to_one(sample[:, members])):
            raise ValueError(
                f"It has scores for {listed(extra)}, beyond the calibrator's {len(classes)} "
                "classes. If they are not classes, name the others with --scores."
            )
        complete.append(Family(family.affix, members, list(classes)))
    if complete:
        return _only(complete, candidates, sample, kind)
    if len(classes) > 2 and len(closest) < len(classes) and not candidates.certain:
        raise ValueError(
            f"It has no single column of scores for the class {listed(closest)}. To give the "
            "columns in the calibrator's order, use --scores."
        )
    return None
