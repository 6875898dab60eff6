"""What is publicly known of each word, and how far a word such as "not" reaches."""

from functools import cache
from itertools import repeat
from threading import Lock

import numpy as np
from numpy.typing import NDArray

from sottovoce.client.sanitiser.lexicons import adjective_lexicon, lexicon
from sottovoce.client.sanitiser.ragged import Integers, Ragged
from sottovoce.client.sanitiser.text import PUNCTUATION
from sottovoce.client.sanitiser.versions import RULES

Flags = NDArray[np.uint8]
Mask = NDArray[np.bool_]

COMMON, POLAR, NEGATOR, CONTRAST, UNREAL, PAUSE, FULL_STOP, SCORED = (1 << bit for bit in range(8))

_AUXILIARIES = "ai are ca could did do does had has have is must need should was were wo would"
_CONTRACTIONS = " ".join(f"{verb}n't {verb}nt" for verb in _AUXILIARIES.split())
LISTS = {
    COMMON: "a about am an and are as at be been by did do does for from had has have he her him "
    "his i i'm if in into is it it's its me my of on or our out s she so than that the their them "
    "then there these they this those to up user was we were what when which who will with you "
    "your . , ; 。 、 ، ؛ ।",
    # Some corpora come already cut, as "do n't".
    NEGATOR: "barely cannot hardly neither never no nobody none nor not nothing without n't "
    f"{_CONTRACTIONS} 不 没 沒 无 無 未",
    CONTRAST: "but however",
    UNREAL: "could if might should wish would",
    PAUSE: " ".join(PUNCTUATION),
    FULL_STOP: ". ! ? 。 ؟ ।",
}
_BREAK = PAUSE | CONTRAST
_NEGATION_REACH = 4
_STRONG_ADJECTIVE = 0.8
_LOADING = Lock()


class Cues:
    """The flags and the polarity of each word of a batch."""

    def __init__(self, words: list[str], version: int, *, lexicons: bool) -> None:
        with _LOADING:  # or two threads would both read the lexicons
            numbers, flags, polarities = _known(version, lexicons)
        self._found = np.fromiter(map(numbers.get, words, repeat(-1)), np.intp, len(words))
        self.flags, self.polarities = flags.take(self._found), polarities.take(self._found)
        self._verbs, self._opens, self._closes = _exceptions(version, lexicons)

    def in_context(self, words: Ragged) -> Flags:
        """The flags of each token, less those that the words around a negator take away."""
        flags = self.flags.take(words.values)
        if not len(negators := flagged(flags, NEGATOR)):
            return flags
        ends = words.bounds.take(words.bounds.searchsorted(negators, "right"))

        def known(at: Integers) -> Integers:
            return self._found.take(words.values.take(at, mode="clip"))

        verbs = negators[self._verbs.take(known(negators + 1)) & (negators + 1 < ends)] + 1
        idioms = self._opens.take(known(negators))
        for gap, closes in enumerate(self._closes, 1):
            if not len(going := idioms.nonzero()[0]):
                break
            negators, ends, idioms = negators.take(going), ends.take(going), idioms.take(going)
            ahead = negators + gap
            idioms *= (ahead < ends) & (flags.take(ahead, mode="clip") & _BREAK == 0)
            flags[negators[idioms & closes.take(known(ahead)) != 0]] &= ~np.uint8(NEGATOR)
        flags[verbs] &= ~np.uint8(PAUSE)
        return flags


@cache
def _known(version: int, lexicons: bool) -> tuple[dict[str, int], Flags, NDArray[np.float64]]:
    """A number for each known word, and tables whose last entries serve all other words."""
    rules = RULES[version]
    rated = {**rules.ratings(), **lexicon()} if lexicons else {}
    adjectives = adjective_lexicon() if lexicons else {}
    listed = " ".join([*LISTS.values(), rules.faces, *(idiom.words for idiom in rules.idioms)])
    known = dict.fromkeys([*rated, *adjectives, *listed.split()])
    numbers = {word: number for number, word in enumerate(known)}
    flags = np.zeros(len(numbers) + 1, np.uint8)
    for flag, words in [*LISTS.items(), (PAUSE, rules.faces)]:
        flags[[numbers[word] for word in words.split()]] |= flag
    first, second = (
        np.array([*map(source.get, numbers, repeat(0.0)), 0.0]) for source in (rated, adjectives)
    )
    first[flags & NEGATOR != 0] = 0  # "no" counts through the words that it negates
    flags[(first != 0) | (abs(second) >= _STRONG_ADJECTIVE)] |= POLAR
    polarities = (first + second) * 0.6
    flags[polarities != 0] |= SCORED
    return numbers, flags, polarities


@cache
def _exceptions(version: int, lexicons: bool) -> tuple[Mask, Flags, Flags]:
    """Over the known words: the verbs, and a bit for each idiom that a word opens or closes.

    The last table has a row for each distance from the negator.
    """
    rules, numbers = RULES[version], _known(version, lexicons)[0]

    def numbered(words: str) -> list[int]:
        return [numbers[word] for word in words.split()]

    verbs, opens = np.zeros(len(numbers) + 1, bool), np.zeros(len(numbers) + 1, np.uint8)
    closes = np.zeros((_NEGATION_REACH, len(opens)), np.uint8)
    verbs[numbered(rules.verbs)] = True
    for bit, idiom in enumerate(rules.idioms):
        opens[numbered(idiom.negators)] |= 1 << bit
        closes[: idiom.reach, numbered(idiom.words)] |= 1 << bit
    return verbs, opens, closes


def flagged(flags: Flags, wanted: int) -> Integers:
    return np.flatnonzero(flags & wanted != 0)


def negated(words: Ragged, flags: Flags) -> Mask:
    """The few words that follow a negator in its clause."""
    return following(words, flags, NEGATOR, _NEGATION_REACH)


def following(words: Ragged, flags: Flags, cue: int, reach: int) -> Mask:
    """The words that are at most `reach` after a cue, with no end of a clause between."""
    starts = flagged(flags, cue) + 1
    if not len(starts):
        return np.zeros(len(flags), bool)
    breaks = np.append(flagged(flags, _BREAK), len(flags))
    ends = np.minimum(
        *(limits.take(limits.searchsorted(starts)) for limits in (breaks, words.bounds))
    )
    return _covered(starts, np.minimum(ends, starts + reach), len(flags))


def overruled(words: Ragged, flags: Flags) -> Mask:
    """The words that come before a "but" in the same sentence."""
    ends = flagged(flags, CONTRAST)
    if not len(ends):
        return np.zeros(len(flags), bool)
    stops = np.append(0, flagged(flags, FULL_STOP))
    starts = (
        limits.take(limits.searchsorted(ends, "right") - 1) for limits in (stops, words.bounds)
    )
    return _covered(np.maximum(*starts), ends, len(flags))


def _covered(starts: Integers, ends: Integers, size: int) -> Mask:
    """The indices within any span. Starts and ends both ascend."""
    edges = np.zeros(2 * len(starts) + 2, np.intp)
    edges[1:-1:2], edges[-1] = starts, size
    edges[2:-1:2] = np.minimum(ends, edges[3::2])
    inside = np.zeros(len(edges) - 1, bool)
    inside[1::2] = True
    return inside.repeat(edges[1:] - edges[:-1])
