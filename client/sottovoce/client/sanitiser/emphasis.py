"""Public weights for terms, so that a document's bounded contribution goes where sentiment is.

A weight is held as a grade, in sixteenths. The figures were chosen on validation data.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from sottovoce.client.sanitiser.cues import COMMON, CONTRAST, NEGATOR, POLAR, Flags

GRADE_BITS = 5
GRADE_WEIGHT = 1 / 16
PREFIX_LENGTH = 5

# A token's state has these cues of its word, and three bits more.
WORD_CUES = COMMON | POLAR | NEGATOR | CONTRAST
LONG, NEGATED, HAN = 16, 32, 64
# A run's state has the cues of any of its words, HAN if all have it, and this if all are common.
ALL_COMMON = 128


class _Profile(NamedTuple):
    """Each tuple has the grade without a word from the lexicons, and then with one."""

    word: tuple[int, int]
    common: int
    turn: int
    negated: tuple[int, int]
    marked: tuple[int, int]
    prefix: tuple[int, int]
    pair: tuple[int, int]
    half_common_pair: tuple[int, int]
    common_pair: int
    negator_pair: int
    han_pair: int  # most Chinese words are two characters
    longer: tuple[int, int]


_PROFILES = {
    "emphasis": _Profile(
        word=(16, 25), common=4, turn=24, negated=(5, 8), marked=(11, 18), prefix=(10, 15),
        pair=(11, 13), half_common_pair=(7, 8), common_pair=0, negator_pair=17, han_pair=19,
        longer=(8, 11),
    ),
    "mild": _Profile(
        word=(16, 20), common=11, turn=24, negated=(5, 6), marked=(11, 14), prefix=(8, 10),
        pair=(13, 15), half_common_pair=(10, 12), common_pair=6, negator_pair=15, han_pair=19,
        longer=(8, 11),
    ),
}  # fmt: skip


class Grades(NamedTuple):
    """The grade for each state: of a word, its variant, a pair and a longer run."""

    word: Flags
    variant: Flags
    pair: Flags
    longer: Flags
    piece: int


@cache
def grades_for(weighting: str) -> Grades | None:
    profile = _PROFILES.get(weighting)
    if profile is None:
        return None
    word, variant, pair, longer = (
        np.array([rule(profile, state) for state in range(2 * ALL_COMMON)], np.uint8)
        for rule in (_word, _variant, _pair, _longer)
    )
    return Grades(word, variant, pair, longer, profile.prefix[0])


def _word(profile: _Profile, state: int) -> int:
    if state & (NEGATOR | CONTRAST):
        return profile.turn
    if state & COMMON and not state & POLAR:
        return profile.common
    return (profile.negated if state & NEGATED else profile.word)[bool(state & POLAR)]


def _variant(profile: _Profile, state: int) -> int:
    """A negated word has a marked copy, and any other long word has its prefix."""
    if state & NEGATED:
        return 0 if state & COMMON else profile.marked[bool(state & POLAR)]
    return profile.prefix[bool(state & POLAR)] if state & LONG else 0


def _pair(profile: _Profile, state: int) -> int:
    if state & NEGATOR:
        return profile.negator_pair
    if state & HAN:
        return profile.han_pair
    if state & ALL_COMMON:
        return profile.common_pair
    return (profile.half_common_pair if state & COMMON else profile.pair)[bool(state & POLAR)]


def _longer(profile: _Profile, state: int) -> int:
    return profile.longer[bool(state & (POLAR | NEGATOR))]
