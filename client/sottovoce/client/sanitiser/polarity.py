"""Dense columns from VADER's public lexicon (Hutto and Gilbert 2014)."""

from functools import cache
from importlib.resources import files

import numpy as np
from numpy.typing import NDArray

from sottovoce.client.sanitiser.ragged import Ragged
from sottovoce.client.sanitiser.text import tokens_of

_NOTS = {"not", "no", "never", "nothing", "without", "hardly", "cannot", "dont"}


@cache
def lexicon() -> dict[str, float]:
    """The polarity, from -4 to 4, of each entry that is one token."""
    lines = (files("vaderSentiment") / "vader_lexicon.txt").read_text("utf-8").splitlines()
    entries = (line.lower().split("\t", 2) for line in lines)
    return {word: float(mean) for word, mean, _ in entries if tokens_of(word) == [word]}


class Scorer:
    def __init__(self, words: list[str]) -> None:
        known = lexicon()
        self._polarity = np.array([known.get(word, 0.0) for word in words])
        self._negates = np.array([w in _NOTS or w.endswith("n't") for w in words], bool)

    def __call__(self, documents: Ragged) -> NDArray[np.float32]:
        polarity, rows = self._polarity[documents.values], documents.rows
        negates = self._negates[documents.values]
        negated = np.zeros(len(rows), bool)
        for gap in (1, 2, 3):
            negated[gap:] |= negates[:-gap] & (rows[gap:] == rows[:-gap])
        polarity[negated] *= -0.6
        sums = [np.bincount(rows, np.maximum(s * polarity, 0), len(documents)) for s in (1, -1)]
        x = np.column_stack(sums) / np.sqrt(documents.sizes + 4)[:, None]
        return (x / np.sqrt(1 + x * x)).astype(np.float32)
