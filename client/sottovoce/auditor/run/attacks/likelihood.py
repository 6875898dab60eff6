"""Attacks on the training rounds' totals, for an observer who holds the key.

A candidate that was trained on moved each total by a vector c that the observer can compute.
Under Gaussian noise, the best test of that is the likelihood ratio, summed over the rounds.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np
from scipy import sparse

from sottovoce.auditor.intervals import auc
from sottovoce.auditor.run.attacks.attack_metrics import Scores
from sottovoce.auditor.run.attacks.attack_scores import AttackScores, accumulate, columns_of
from sottovoce.auditor.run.attacks.candidates import Candidates, Cases
from sottovoce.auditor.run.attacks.columns import principal_axes
from sottovoce.auditor.run.checks.message_checks import squared, variance_fault
from sottovoce.auditor.run.checks.totals import ObservedTotal
from sottovoce.client.privacy.rows import Rows
from sottovoce.client.privacy.snapshot import Snapshot
from sottovoce.common.protocol.linear import Classes, Floats
from sottovoce.common.protocol.view import View

_SHORTFALL = 4.0  # deviations by which a total must fall short of a candidate's own part
_SETTLED = 0.997  # the low end of an AUC
_BLOCK = 4096  # documents at a time
_NO_NOISE = 1e-4  # grid steps: more than the error of floating point, and no more


@dataclass(frozen=True)
class LikelihoodScores:
    """The scores in the totals as they were, and in the same totals without noise.

    `exposure` is, for each case, the squared distance between the totals with it and without it,
    in deviations of the noise that was found. No test of one case can do better than that allows.
    """

    real: AttackScores
    unprotected: AttackScores
    exposure: Floats


@dataclass(frozen=True)
class _Basis:
    """The candidates' rows under one view, their squares, and each rare word's columns.

    With `axes`, the dense columns are turned onto those, and a total must be turned likewise.
    """

    rows: Rows | None
    matrix: sparse.csr_array
    squares: sparse.csr_array
    columns: Classes | None = None
    axes: Floats | None = None

    @classmethod
    def of(cls, rows: Rows, view: View, candidates: Candidates) -> "_Basis":
        axes = None if candidates.documents.embeddings is None else principal_axes(rows.dense)
        matrix = (rows if axes is None else replace(rows, dense=rows.dense @ axes)).matrix
        return cls(rows, matrix, squared(matrix), columns_of(candidates.positions, view), axes)

    def turned(self, total: Floats) -> Floats:
        values = total.reshape(self.matrix.shape[1], -1)
        if self.axes is None:
            return values
        return np.vstack([values[: -len(self.axes)], self.axes.T @ values[-len(self.axes) :]])


def likelihood_attacks(
    totals: Sequence[ObservedTotal], candidates: Candidates, snapshot: Snapshot
) -> LikelihoodScores:
    """`snapshot` must hold every candidate in its training split."""
    found = LikelihoodScores(AttackScores(), AttackScores(), np.zeros(len(candidates.cases.member)))
    for _, alike in groupby(totals, lambda total: (total.request.view, total.request.query.kind)):
        rounds = list(alike)
        gradients = rounds[0].request.query.weights is not None
        if not (gradients and _is_settled(found.real, candidates.cases)):
            _score_rounds(rounds, candidates, snapshot, found)
    return found


def _is_settled(attacks: AttackScores, cases: Cases) -> bool:
    """Whether some score already leaves next to no doubt, so that more would only cost time."""
    scores = (Scores(score, cases) for score in attacks.documents.values())
    return any(auc(*one.calibration()).low > _SETTLED for one in scores)


def _score_rounds(
    totals: Sequence[ObservedTotal],
    candidates: Candidates,
    snapshot: Snapshot,
    found: LikelihoodScores,
) -> None:
    """Add the scores from rounds that share a view and a kind of query."""
    basis, powerful = None, _is_settled(found.unprotected, candidates.cases)
    for total in totals:
        request, view = total.request, total.view
        parts = snapshot.contributions(request.query, view, exact=request.exact)
        parts = parts.scaled(np.isin(candidates.owner_indices, total.owner_indices).astype(float))
        body = len(total.values) - parts.tail.shape[1]
        pieces = []
        if parts.tail.size:
            # A sum that has no rows, such as a count, is one whose rows are a single 1.
            ones = sparse.csr_array(np.ones((len(candidates.member), 1)))
            pieces.append((_Basis(None, ones, ones), parts.tail, total.values[body:]))
        if parts.rows is not None and view is not None:
            basis = basis or _Basis.of(parts.rows, view, candidates)
            pieces.append((basis, parts.factors, total.values[:body]))
        for rows, factors, flat in pieces:
            block = _Block(rows, factors, candidates, len(totals))
            values = rows.turned(flat)
            noise = _noise_found(values - block.clean, total)
            block.score(values, noise, found.real)
            if not (powerful and request.query.weights is not None):
                block.score(block.clean, _NO_NOISE / request.scale, found.unprotected)
            found.exposure[:] += np.nan_to_num(block.sizes() / noise**2)


def _noise_found(errors: Floats, total: ObservedTotal) -> float:
    """The stated amount, which has no sampling error, unless the total belies it."""
    found, scale = total.noise, total.request.scale
    if total.request.exact:
        found = float(np.abs(errors).max()) / _SHORTFALL  # rounding, which has no tails
    elif variance_fault(errors.ravel() * scale, found * scale):
        found = float(np.sqrt(np.mean(errors**2)))
    return found + _NO_NOISE / scale


class _Block:
    """Part of one total, to which candidate i would add the product of row i and `factors[i]`."""

    def __init__(self, basis: _Basis, factors: Floats, candidates: Candidates, repeats: int):
        self._basis, self._factors, self._candidates = basis, factors, candidates
        prior = candidates.prior
        both = basis.matrix.T @ np.hstack([factors * candidates.member[:, None], factors * prior])
        # The total without noise stands in for no protection, and shows how much noise there was.
        self.clean, self._expected = np.hsplit(both, 2)
        # Not knowing who else was trained on is noise too. Rounds that ask the same thing repeat
        # that noise rather than average it out.
        self._membership_variance = basis.squares.T @ factors**2 * (prior * (1 - prior) * repeats)

    def score(self, values: Floats, noise: float, attacks: AttackScores) -> None:
        """Add this block's log-likelihood ratio for each candidate, and its other scores."""
        basis, factors, candidates = self._basis, self._factors, self._candidates
        precision = 1 / (noise**2 + self._membership_variance)
        match = (basis.matrix @ (precision * (values - self._expected)) * factors).sum(axis=1)
        own = (basis.squares @ precision * factors**2).sum(axis=1)
        ratio = match + (candidates.prior - 0.5) * own
        accumulate(attacks.documents, "likelihood", candidates.units @ ratio)
        one_column_each = ((factors != 0).sum(axis=1) <= 1).all()
        if basis.columns is not None and one_column_each and (factors >= 0).all():
            self._score_class_sums(values, noise, basis.columns, attacks)

    def sizes(self) -> Floats:
        """|c|² for each case, where c is the sum over an author's documents or a text's copies."""
        units, basis = self._candidates.units, self._basis
        lengths = np.ones(1) if basis.rows is None else basis.rows.lengths
        sizes: Floats = units @ (lengths**2 * (self._factors**2).sum(axis=1))
        several = np.flatnonzero(np.diff(units.indptr) > 1)
        sizes[several], summed = 0, units[several]
        for column in self._factors.T if len(several) else ():
            sizes[several] += (summed.multiply(column).tocsr() @ basis.matrix).power(2).sum(axis=1)
        return sizes

    def _score_class_sums(
        self, values: Floats, noise: float, columns: Classes, out: AttackScores
    ) -> None:
        """Where documents only add, a total below a candidate's own part rules it out.

        In an exact sum, this is the test for zeros. A rare word shows at its position too.
        """
        matrix, candidates = self._basis.matrix, self._candidates
        classes, weights = self._factors.argmax(axis=1), self._factors.max(axis=1)
        room = values + _SHORTFALL * noise
        room[matrix.indices[matrix.data < 0]] = np.inf  # a dense column can subtract
        misses = np.zeros(len(classes))
        for start in range(0, len(classes), _BLOCK):
            rows = slice(start, start + _BLOCK)
            part = matrix[rows]
            sizes = np.diff(part.indptr)
            own = part.data * weights[rows].repeat(sizes)
            short = np.flatnonzero(room[part.indices, classes[rows].repeat(sizes)] < own)
            misses[rows] = np.diff(np.searchsorted(short, part.indptr))
        accumulate(out.documents, "floor", -(candidates.units @ misses))

        level = values[columns, classes[candidates.words.documents, None]]
        accumulate(out.words, "level", np.where(columns >= 0, level, 0).min(axis=1))
