"""Bloom vectors for many documents."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from sottovoce.client.key import SharedKey
from sottovoce.client.sanitiser.hashing import digests_of, document_digests
from sottovoce.client.sanitiser.listed import listed_vectors
from sottovoce.client.sanitiser.matrix import Block, RowMaker, stacked
from sottovoce.client.sanitiser.polarity import Scorer
from sottovoce.client.sanitiser.ragged import Ragged
from sottovoce.client.sanitiser.terms import Terms, dropped
from sottovoce.client.sanitiser.tokens import Texts, tokenise
from sottovoce.common.spec import Spec


@dataclass(frozen=True)
class Vectors:
    """For each document: its Bloom vector, its lexicon columns, and the hash that picks a split."""

    matrix: sparse.csr_array
    columns: NDArray[np.float32]
    digests: NDArray[np.uint64]

    def __len__(self) -> int:
        return len(self.digests)

    def take(self, indices: ArrayLike) -> "Vectors":
        rows = np.asarray(indices, np.intp)
        return Vectors(self.matrix[rows], self.columns[rows], self.digests[rows])


def vectorise(texts: Texts, key: SharedKey, spec: Spec) -> Vectors:
    """Sanitise texts. What a document gets depends on no other, which the privacy bound needs."""
    tokens = tokenise(texts, version=spec.version)
    if spec.word_list is not None:
        return Vectors(*listed_vectors(tokens, key, spec))
    terms = Terms(tokens.words, key, spec, dropped(spec))
    make_rows = RowMaker(terms, key, spec)
    score = Scorer(terms.cues) if spec.lexicon else _no_columns
    digests = digests_of(tokens.words, key) if spec.stem or spec.lemmatise else terms.digests

    def step(words: Ragged) -> tuple[Block, NDArray[np.float32], NDArray[np.uint64]]:
        return make_rows(words), score(words), document_digests(words, digests, key)

    blocks, columns, hashes = zip(*tokens.map(step), strict=True)
    return Vectors(stacked(blocks, spec), np.concatenate(columns), np.concatenate(hashes))


def bloom_matrix(texts: Texts, key: SharedKey, spec: Spec) -> sparse.csr_array:
    """`vectorise(...).matrix`, without the work for the rest."""
    if spec.word_list is not None:
        return vectorise(texts, key, spec).matrix
    tokens = tokenise(texts, dropped(spec), version=spec.version)
    return stacked(tokens.map(RowMaker(Terms(tokens.words, key, spec), key, spec)), spec)


def _no_columns(words: Ragged) -> NDArray[np.float32]:
    return np.empty((len(words), 0), np.float32)
