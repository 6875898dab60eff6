"""The readable terms behind the positions. This stays at the owner."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy import sparse

from sottovoce.client.key import SharedKey
from sottovoce.client.sanitiser.hashing import Placer, Positions, digests_of, extended
from sottovoce.client.sanitiser.tokens import Texts, tokenise
from sottovoce.common.spec import Spec


@dataclass(frozen=True)
class Vocabulary:
    terms: pl.Series
    positions: Positions
    matrix: sparse.csr_array


def vocabulary(texts: Texts, key: SharedKey, spec: Spec) -> Vocabulary:
    tokens = tokenise(texts)
    (documents,) = tokens.map(lambda block: block)
    words = grams = digests_of(tokens.words, key).take(documents.values, axis=0)
    names = spelt = pl.Series(tokens.words, dtype=pl.String).gather(documents.values)
    rows, digests, terms = [], [], []
    for n in range(1, spec.ngrams[1] + 1):
        if n > 1:
            grams = extended(grams[:-1], words[n - 1 :])
            names = names[:-1] + " " + spelt[n - 1 :]
        if n >= spec.ngrams[0]:
            inside = documents.rows[: len(grams)] == documents.rows[n - 1 :]
            rows.append(documents.rows[n - 1 :][inside])
            digests.append(grams[inside])
            terms.append(names.filter(inside))
    every = np.concatenate(digests)
    _, first, numbers = np.unique(every[:, 0], return_index=True, return_inverse=True)
    matrix = sparse.csr_array(
        (np.ones(len(numbers), np.float32), (np.concatenate(rows), numbers)),
        shape=(len(documents), len(first)),
    )
    return Vocabulary(pl.concat(terms).gather(first), Placer(key, spec)(every[first]), matrix)


def word_positions(words: Sequence[str], key: SharedKey, spec: Spec) -> Positions:
    return Placer(key, spec)(digests_of(words, key))
