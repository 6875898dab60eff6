"""Logistic regression on one machine, with no noise and no rounds.

The weights are a combination of the rows, so the solver keeps only a coefficient for each document
and output. A step then costs two products with the rows, and its line search costs none.
SciPy's L-BFGS-B, which must keep a history of the weights themselves, is slower.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from sottovoce.common.protocol.linear import Classes, Floats, probabilities, slopes
from sottovoce.common.threads import in_threads

_MOST_STEPS = 60
# A band is one thread's work. Their number is fixed, so that sums round alike on any machine.
_BANDS = 4
_WORTH_THREADS = 2**22  # entries; with fewer, bands cost about as much as two threads save
# The share of the descent so far below which a step is the last. From zero, the first few steps
# make nearly all of it.
_COLD_TOLERANCE = 1e-3
_WARM_TOLERANCE = 1e-2


@dataclass(frozen=True)
class Design:
    """A row for each document: its sparse part, in bands of positions, then its dense one."""

    bands: list[sparse.csr_array]
    columns: NDArray[np.float32]

    @classmethod
    def of(cls, positions: sparse.csr_array, columns: NDArray[np.float32]) -> "Design":
        if positions.nnz <= _WORTH_THREADS:
            return cls([positions], columns)
        edges = np.linspace(0, positions.shape[1], _BANDS + 1, dtype=int)
        return cls([positions[:, start:end] for start, end in pairwise(edges)], columns)

    def take(self, rows: NDArray[np.bool]) -> "Design":
        return Design([band[rows] for band in self.bands], self.columns[rows])

    def scaled(self, dense: float) -> "Design":
        return Design(self.bands, self.columns * np.float32(dense))

    def weights(self, coefficients: Floats) -> NDArray[np.float32]:
        single = coefficients.astype(np.float32)
        return np.vstack([part.T @ single for part in (*self.bands, self.columns)])

    def scores(self, coefficients: Floats, scored: "Design | None" = None) -> Floats:
        """What those weights give the `scored` documents, or else these."""
        scored = scored or self
        single = coefficients.astype(np.float32)
        pairs = zip(scored.bands, self.bands, strict=True)
        products = in_threads(lambda pair: pair[0] @ (pair[1].T @ single), pairs)
        dense = scored.columns @ (self.columns.T @ single)
        scores: Floats = (sum(products) + dense).astype(np.float64)
        return scores


class Fit(NamedTuple):
    """Coefficients, and the scores that they give their own documents, with any offsets."""

    coefficients: Floats
    scores: Floats


def solve(design: Design, classes: Classes, importance: Floats, start: Fit) -> Fit:
    """Minimise Σ importance × loss(scores) + |weights|² / 2, by Polak and Ribière's method."""
    coefficients, scores = start
    direction = moves = earlier = np.zeros_like(scores)
    tolerance = _WARM_TOLERANCE if coefficients.any() else _COLD_TOLERANCE
    size = np.inf
    descent = 0.0
    for _ in range(_MOST_STEPS):
        gradient = importance[:, None] * slopes(scores, classes, "logistic") + coefficients
        pulls = design.scores(gradient)
        keep = max(np.vdot(gradient - earlier, pulls) / size, 0)
        earlier = gradient
        size = float(np.vdot(gradient, pulls))
        direction = keep * direction - gradient
        moves = keep * moves - pulls
        promise = -float(np.vdot(gradient, moves))
        ridge = float(np.vdot(direction, moves))
        if min(size, promise, ridge) < 1e-12:
            break
        reach = _reach(scores, moves, importance, promise, ridge)
        coefficients = coefficients + reach * direction
        scores = scores + reach * moves
        descent += reach * promise
        if reach * promise < tolerance * descent:
            break
    return Fit(coefficients, scores)


def _reach(
    scores: Floats, moves: Floats, importance: Floats, promise: float, ridge: float
) -> float:
    """How far to go along a line: Newton's method, kept within a bracket.

    `promise` is how fast the objective falls at first, and `ridge` is the penalty's curvature.
    """

    def slope_and_bend(reach: float) -> tuple[float, float]:
        pulls = probabilities(scores + reach * moves)[:, -scores.shape[1] :] * moves
        mean = pulls.sum(axis=1)
        spread = np.einsum("ij,ij->i", pulls, moves) - mean**2
        return importance @ mean + reach * ridge, importance @ spread + ridge

    first, bend = slope_and_bend(0.0)
    slope = -promise
    reach = low = 0.0
    high = promise / ridge
    for _ in range(_MOST_STEPS):
        reach -= slope / bend
        if not low <= reach <= high:
            reach = (low + high) / 2
        slope, bend = slope_and_bend(reach)
        slope -= first + promise
        if abs(slope) < 0.02 * promise:
            break
        if slope > 0:
            high = reach
        else:
            low = reach
    return reach
