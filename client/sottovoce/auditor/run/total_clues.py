"""Clues from the training rounds' totals, for an observer who holds the key.

A candidate that was trained on moved each total by a vector c that the observer can compute.
Under Gaussian noise, the best test of that is the likelihood ratio, summed over the rounds.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy import sparse

from sottovoce.auditor.run.candidates import Candidates
from sottovoce.auditor.run.clues import Clues, accumulate, columns_of
from sottovoce.auditor.run.totals import Total
from sottovoce.client.rows import Rows
from sottovoce.client.snapshot import Snapshot
from sottovoce.common.linear import Classes, Floats

_SHORTFALL = 4.0  # deviations by which a total must fall short of a candidate's own part


@dataclass(frozen=True)
class Seen:
    """Clues for an observer who knows no document's split, and one who knows all the others'."""

    blind: Clues = field(default_factory=Clues)
    informed: Clues = field(default_factory=Clues)


@dataclass(frozen=True)
class _Basis:
    """The candidates' rows under one view, and each rare word's columns and values in them."""

    rows: Rows | None
    matrix: sparse.csr_array
    squares: sparse.csr_array
    columns: Classes
    values: Floats


def total_clues(
    totals: Sequence[Total], candidates: Candidates, snapshot: Snapshot
) -> tuple[Seen, Seen]:
    """The clues in the totals as they were, and in the same totals without noise."""
    real, unprotected = Seen(), Seen()
    repeats = Counter((total.request.view, total.request.query.kind) for total in totals)
    basis = None
    for total in totals:
        request = total.request
        parts = snapshot.contributions(request.query, total.view, exact=request.exact)
        parts = parts.scaled(np.isin(candidates.places, total.places).astype(float))
        body = len(total.values) - parts.tail.shape[1]
        blocks = []
        if parts.tail.size:
            blocks.append((_constant(candidates), parts.tail, total.values[body:]))
        if parts.rows is not None and total.view is not None:
            if basis is None or basis.rows is not parts.rows:
                basis = _basis(parts.rows, columns_of(candidates.positions, total.view), candidates)
            blocks.append((basis, parts.factors, total.values[:body]))
        for rows, factors, values in blocks:
            block = _Block(rows, factors, candidates, repeats[request.view, request.query.kind])
            block.weigh(values.reshape(block.clean.shape), total.noise, real)
            block.weigh(block.clean, total.rounding, unprotected)
    return real, unprotected


def _basis(rows: Rows, columns: Classes, candidates: Candidates) -> _Basis:
    matrix, values = rows.matrix, np.zeros(columns.shape)
    word, which = np.nonzero(columns >= 0)
    if len(word):
        values[word, which] = matrix[candidates.words.documents[word], columns[word, which]]
    squares = sparse.csr_array((matrix.data**2, matrix.indices, matrix.indptr), shape=matrix.shape)
    return _Basis(rows, matrix, squares, columns, values)


def _constant(candidates: Candidates) -> _Basis:
    """A sum that has no rows, such as a count, is one whose rows are a single 1."""
    ones = sparse.csr_array(np.ones((len(candidates.member), 1)))
    nowhere = np.full(candidates.positions.shape, -1)
    return _Basis(None, ones, ones, nowhere, np.zeros(nowhere.shape))


class _Block:
    """Part of one total, to which candidate i would add the product of row i and `factors[i]`."""

    def __init__(self, basis: _Basis, factors: Floats, candidates: Candidates, repeats: int):
        self._basis, self._factors, self._candidates = basis, factors, candidates
        prior = candidates.prior
        both = basis.matrix.T @ np.hstack([factors * candidates.member[:, None], factors * prior])
        self.clean, self._expected = np.hsplit(both, 2)
        # Not knowing who else was trained on is noise too. Rounds that ask the same thing repeat
        # that noise rather than average it out.
        self._doubt = basis.squares.T @ factors**2 * (prior * (1 - prior) * repeats)
        self._sizes = self._unit_sizes()
        self._adds_only = basis.rows is not None and bool((factors >= 0).all())

    def weigh(self, values: Floats, noise: float, seen: Seen) -> None:
        self._weigh_blind(values, noise, seen.blind)
        self._weigh_informed(values, noise, seen.informed)
        if self._adds_only:
            self._weigh_floor(values, noise, seen.blind)

    def _weigh_blind(self, values: Floats, noise: float, clues: Clues) -> None:
        basis, factors, candidates = self._basis, self._factors, self._candidates
        trust = 1 / (noise**2 + self._doubt)
        match = (basis.matrix @ (trust * (values - self._expected)) * factors).sum(axis=1)
        own = (basis.squares @ trust * factors**2).sum(axis=1)
        ratio = match + (candidates.prior - 0.5) * own
        accumulate(clues.documents, "likelihood", candidates.units @ ratio)

    def _weigh_informed(self, values: Floats, noise: float, clues: Clues) -> None:
        """Subtracting every other document leaves noise + c if the candidate is in, else noise.

        That remainder's product with c, less half of |c|², is the log-likelihood ratio. It is
        found for all candidates at once, by taking everyone out and putting each back in turn.
        """
        basis, factors, candidates = self._basis, self._factors, self._candidates
        rest = values - self.clean
        match = candidates.units @ (basis.matrix @ rest * factors).sum(axis=1)
        remainder = match + candidates.cases.member * self._sizes
        accumulate(clues.documents, "ratio", (remainder - self._sizes / 2) / noise**2)

        own = basis.values[:, :, None] * factors[candidates.words.documents, None, :]
        remainders = rest[basis.columns] + own * candidates.words.member[:, None, None]
        accumulate(clues.words, "ratio", ((remainders - own / 2) * own).sum(axis=(1, 2)) / noise**2)

    def _weigh_floor(self, values: Floats, noise: float, clues: Clues) -> None:
        """Where documents only add, a total below a candidate's own part rules it out.

        In an exact sum, this is the test for zeros. It also finds a rare word by its position.
        """
        basis, factors = self._basis, self._factors
        matrix, sizes = basis.matrix, np.diff(basis.matrix.indptr)
        signed = np.bincount(matrix.indices[matrix.data < 0], minlength=matrix.shape[1]) > 0
        room = np.where(signed[:, None], np.inf, values + _SHORTFALL * noise)
        short = room[matrix.indices, factors.argmax(axis=1).repeat(sizes)] < (
            matrix.data * factors.max(axis=1).repeat(sizes)
        )
        misses = np.diff(np.searchsorted(np.flatnonzero(short), matrix.indptr))
        accumulate(clues.documents, "floor", -(self._candidates.units @ misses))

        # The observer knows a word's class, as it knows a document's label.
        classes = factors[self._candidates.words.documents].argmax(axis=1)
        level = np.where(basis.columns >= 0, values[basis.columns, classes[:, None]], 0)
        accumulate(clues.words, "level", level.min(axis=1))

    def _unit_sizes(self) -> Floats:
        """|c|² for each case. An author's c is the sum over their documents."""
        units, basis = self._candidates.units, self._basis
        if self._candidates.documents.authors is None:
            sizes: Floats = units @ (basis.squares.sum(axis=1) * (self._factors**2).sum(axis=1))
            return sizes
        sizes = np.zeros(units.shape[0])
        for column in self._factors.T:
            sizes += (units.multiply(column).tocsr() @ basis.matrix).power(2).sum(axis=1)
        return sizes
