"""Bloom vectors under a view: the rows that are summed and scored."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from sottovoce.client.sanitiser import Vectors
from sottovoce.common.protocol.linear import Floats
from sottovoce.common.protocol.view import View


@dataclass(frozen=True)
class Rows:
    """One row a document, and its length.

    Even the dense columns are held sparse. A dense product may round a row differently when it
    has other rows around it, and under hostile weights one document could then move them all.
    """

    matrix: sparse.csr_array
    lengths: Floats

    def scores(self, weights: NDArray[np.float32]) -> Floats:
        scores: Floats = self.matrix @ np.asarray(weights, np.float64).reshape(
            self.matrix.shape[1], -1
        )
        return scores


def rows_of(vectors: Vectors, view: View) -> Rows:
    hashed, squares = _scaled(vectors, view)
    if view.normalise:
        hashed.data *= np.repeat(_to_unit_length(squares), np.diff(hashed.indptr))
        squares = (squares > 0).astype(np.float64)
    dense = _dense(vectors, view)
    if view.dense.any():
        matrix = sparse.hstack([hashed, sparse.csr_array(dense)], format="csr")
    else:
        matrix = hashed
        matrix.resize(len(vectors), view.width)
    return Rows(matrix, np.sqrt(squares + (dense**2).sum(axis=1)))


def scores_of(vectors: Vectors, view: View, weights: Floats) -> Floats:
    """The scores of `rows_of`, for vectors that are scored once, without assembling the rows."""
    hashed, squares = _scaled(vectors, view)
    scores: Floats = hashed @ weights[: view.kept]
    if view.normalise:
        scores *= _to_unit_length(squares)[:, None]
    for column, weight in zip(_dense(vectors, view).T, weights[view.kept :], strict=True):
        scores += column[:, None] * weight
    return scores


def _scaled(vectors: Vectors, view: View) -> tuple[sparse.csr_array, Floats]:
    """The kept positions times their scale, and each row's sum of squares."""
    kept = vectors.matrix if view.positions is None else vectors.matrix[:, view.positions]
    values = np.ones(kept.nnz) if view.binary else kept.data.astype(np.float64)
    if view.scale is not None:
        values *= view.scale.take(kept.indices)
    filled = np.diff(kept.indptr) > 0
    squares = np.zeros(len(filled))
    squares[filled] = np.add.reduceat(values**2, kept.indptr[:-1][filled])
    return sparse.csr_array((values, kept.indices, kept.indptr), shape=kept.shape), squares


def _to_unit_length(squares: Floats) -> Floats:
    factors: Floats = 1 / np.sqrt(np.where(squares > 0, squares, 1))
    return factors


def _dense(vectors: Vectors, view: View) -> Floats:
    dense: Floats = np.column_stack([vectors.columns, np.ones(len(vectors))]) * view.dense
    return dense
