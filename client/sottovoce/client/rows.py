"""Bloom vectors under a view: the rows that are summed and scored."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from sottovoce.client.sanitiser import Vectors
from sottovoce.common.linear import Floats
from sottovoce.common.view import View


@dataclass(frozen=True)
class Rows:
    """One row a document, and its length.

    Even the dense columns are held sparse. A dense product may round a row differently when it
    has other rows around it, and under hostile weights one document could then move them all.
    """

    matrix: sparse.csr_array
    lengths: Floats

    def scores(self, weights: NDArray[np.float32] | Floats) -> Floats:
        scores: Floats = self.matrix @ np.asarray(weights, np.float64).reshape(
            self.matrix.shape[1], -1
        )
        return scores


def rows_of(vectors: Vectors, view: View) -> Rows:
    kept = vectors.matrix if view.positions is None else vectors.matrix[:, view.positions]
    values = np.ones(kept.nnz) if view.binary else kept.data.astype(np.float64)
    if view.scale is not None:
        values *= view.scale.take(kept.indices)
    sizes = np.diff(kept.indptr)
    squares = np.zeros(len(sizes))
    squares[sizes > 0] = np.add.reduceat(values**2, kept.indptr[:-1][sizes > 0])
    if view.normalise:
        values *= np.repeat(1 / np.sqrt(np.where(squares > 0, squares, 1)), sizes)
        squares = (squares > 0).astype(np.float64)

    dense = np.column_stack([vectors.columns, np.ones(len(sizes))]) * view.dense
    hashed = sparse.csr_array((values, kept.indices, kept.indptr), shape=kept.shape)
    return Rows(
        sparse.hstack([hashed, sparse.csr_array(dense)], format="csr"),
        np.sqrt(squares + (dense**2).sum(axis=1)),
    )
