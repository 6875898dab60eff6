"""Bloom vectors for many documents."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from sottovoce.client.key import SharedKey
from sottovoce.client.sanitiser.hashing import Placer, digests_of, document_digests, extended
from sottovoce.client.sanitiser.polarity import Scorer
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
    tokens = tokenise(texts)
    (documents,) = tokens.map(lambda block: block)
    table, place = digests_of(tokens.words, key), Placer(key, spec)
    words = grams = table.take(documents.values, axis=0)
    rows, columns = [], []
    for n in range(1, spec.ngrams[1] + 1):
        if n > 1:
            grams = extended(grams[:-1], words[n - 1 :])
        if n >= spec.ngrams[0]:
            inside = documents.rows[: len(grams)] == documents.rows[n - 1 :]
            rows.append(documents.rows[n - 1 :][inside].repeat(spec.positions_per_term))
            columns.append(place(grams)[inside].ravel())
    cells = np.concatenate(rows).astype(np.int32), np.concatenate(columns).astype(np.int32)
    ones = np.ones(len(cells[0]), np.float32)
    matrix = sparse.csr_array((ones, cells), shape=(len(documents), spec.positions))
    if spec.weighting == "presence":
        matrix.data[:] = 1
    dense = Scorer(tokens.words)(documents)[:, : spec.columns]
    return Vectors(matrix, dense, document_digests(documents, table, key))


def bloom_matrix(texts: Texts, key: SharedKey, spec: Spec) -> sparse.csr_array:
    return vectorise(texts, key, spec).matrix
