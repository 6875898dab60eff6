"""Which terms a document has. Every term is a run of symbols from one of a few streams."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sottovoce.client.key import SharedKey
from sottovoce.client.sanitiser.hashing import Digests, digests_of, extended
from sottovoce.client.sanitiser.preprocessing import base_forms, stop_words
from sottovoce.client.sanitiser.ragged import Ragged, numbered
from sottovoce.client.sanitiser.text import PUNCTUATION
from sottovoce.client.sanitiser.tokens import among
from sottovoce.common.spec import Spec


class Runs(NamedTuple):
    """The runs of `length` symbols, one starting at each place in a stream.

    A run's grade stands for its weight. Grade 0 marks one that is not a term, such as a run that
    reaches into the next document.
    """

    stream: Ragged
    length: int
    digests: Digests | None  # None for single symbols, which have theirs in `Terms.digests`
    grades: NDArray[np.uint8]


def dropped(spec: Spec) -> frozenset[str]:
    """The tokens that are in no term. Dropping them in `tokenise` is quicker than in `Terms`."""
    marks = frozenset() if spec.punctuation else PUNCTUATION
    return marks | stop_words(spec.language) if spec.stop_words else marks


class Terms:
    """The symbols of a batch. The first are its words, after stemming or lemmatising."""

    def __init__(
        self, words: list[str], key: SharedKey, spec: Spec, dropping: frozenset[str] = frozenset()
    ) -> None:
        self._spec = spec
        self._kept = ~among(words, dropping) if dropping else None
        self.symbols = base_forms(words, spec)
        self._pieces = None
        if spec.char_ngrams:
            names, pieces = numbered([_pieces(word, *spec.char_ngrams) for word in self.symbols])
            self._pieces = Ragged(pieces.values + len(self.symbols), pieces.bounds)
            self.symbols = self.symbols + names
        self.digests = digests_of(self.symbols, key)

    def runs(self, words: Ragged) -> list[list[Runs]]:
        """The runs of a block, in groups whose streams have the same bounds."""
        if self._kept is not None:
            words = words.where(self._kept.take(words.values))
        groups = [list(self._ngrams(words))]
        if self._pieces is not None:
            pieces = words.expand(self._pieces)
            groups.append([Runs(pieces, 1, None, np.ones(len(pieces.values), np.uint8))])
        return groups

    def _ngrams(self, words: Ragged) -> Iterator[Runs]:
        shortest, longest = self._spec.ngrams
        inside = np.ones(len(words.values), np.uint8)
        if shortest == 1:
            yield Runs(words, 1, None, inside)
        if longest == 1:
            return
        # Spare words at the end give every place a run, though not one inside a document.
        padded = np.concatenate([words.values, words.values[:1].repeat(longest)])
        singles = self.digests.take(padded, axis=0)
        digests = singles[: len(inside)]
        for length in range(2, longest + 1):
            digests = extended(digests, singles[length - 1 :][: len(inside)])
            inside = inside.copy()
            inside[words.bounds[1:][words.sizes >= length - 1] - (length - 1)] = 0
            if length >= shortest:
                yield Runs(words, length, digests, inside)


def _pieces(word: str, shortest: int, longest: int) -> list[str]:
    """Runs of characters, bracketed so that none is taken for a word."""
    padded = f"_{word}_"
    return [
        f"[{padded[start : start + length]}]"
        for length in range(shortest, longest + 1)
        for start in range(len(padded) - length + 1)
    ]
