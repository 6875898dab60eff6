"""Which terms a document has. Every term is a run of symbols from one of a few streams."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sottovoce.client.key import SharedKey
from sottovoce.client.sanitiser.hashing import Digests, digests_of, extended
from sottovoce.client.sanitiser.preprocessing import base_forms, stop_words
from sottovoce.client.sanitiser.ragged import Integers, Ragged, numbered
from sottovoce.client.sanitiser.text import PUNCTUATION
from sottovoce.common.spec import Spec


class Runs(NamedTuple):
    """The runs of `length` symbols in a stream, one starting at each place where one fits."""

    stream: Ragged
    length: int
    digests: Digests | None  # None for single symbols, which have theirs in `Terms.digests`

    @property
    def count(self) -> int:
        return max(len(self.stream.values) - self.length + 1, 0)

    def straddling(self) -> Integers:
        """The runs that reach from one document into the next, and so are not terms."""
        starts = (self.stream.bounds[1:-1, None] - np.arange(1, self.length)).ravel()
        return starts[(starts >= 0) & (starts < self.count)]


class Terms:
    """The symbols of a batch. The first are its words, after stemming or lemmatising."""

    def __init__(self, words: list[str], key: SharedKey, spec: Spec) -> None:
        self._spec = spec
        dropped = frozenset() if spec.punctuation else PUNCTUATION
        if spec.stop_words:
            dropped |= stop_words(spec.language)
        self._kept = None
        if dropped:
            self._kept = ~np.fromiter(map(dropped.__contains__, words), bool, len(words))
        self.symbols = base_forms(words, spec)
        self._pieces = None
        if spec.char_ngrams:
            names, pieces = numbered([_pieces(word, *spec.char_ngrams) for word in self.symbols])
            self._pieces = Ragged(pieces.values + len(self.symbols), pieces.bounds)
            self.symbols = self.symbols + names
        self.digests = digests_of(self.symbols, key)

    def runs(self, words: Ragged) -> Iterator[Runs]:
        if self._kept is not None:
            words = words.where(self._kept.take(words.values))
        shortest, longest = self._spec.ngrams
        if shortest == 1:
            yield Runs(words, 1, None)
        if longest > 1:
            singles = digests = self.digests.take(words.values, axis=0)
            for length in range(2, longest + 1):
                digests = extended(digests[:-1], singles[length - 1 :])
                if length >= shortest:
                    yield Runs(words, length, digests)
        if self._pieces is not None:
            yield Runs(words.expand(self._pieces), 1, None)


def _pieces(word: str, shortest: int, longest: int) -> list[str]:
    """Runs of characters, bracketed so that none is taken for a word."""
    padded = f"_{word}_"
    return [
        f"[{padded[start : start + length]}]"
        for length in range(shortest, longest + 1)
        for start in range(len(padded) - length + 1)
    ]
