"""Logistic regression on one machine, with no noise and no rounds.

The weights are a combination of the rows, so the solver keeps only a coefficient for each document
and output. A step then costs two products with the rows, and its line search costs none.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from sottovoce.common.protocol.linear import Classes, Floats, probabilities, slopes
from sottovoce.common.threads import in_threads

_MOST_STEPS = 60
# A band is one thread's work. Their number is fixed, so that sums round alike on any machine.
_BANDS, _WORTH_THREADS = 4, 2**20
# The share of the descent so far below which a step is the last. From zero, the first few steps
# make nearly all of it.
_COLD_TOLERANCE, _WARM_TOLERANCE = 1e-3, 1e-2


@dataclass(frozen=True)
class Design:
    """A row for each document: its sparse part, in bands of rows, then its dense one."""

    bands: list[sparse.csr_array]
    columns: NDArray[np.float32]

    @classmethod
    def of(cls, positions: sparse.csr_array, columns: NDArray[np.float32]) -> "Design":
        count = _BANDS if positions.nnz > _WORTH_THREADS else 1
        edges = np.linspace(0, len(columns), count + 1, dtype=int)
        return cls([positions[start:end] for start, end in pairwise(edges)], columns)

    def scaled(self, dense: float) -> "Design":
        return Design(self.bands, self.columns * np.float32(dense))

    def weights(self, coefficients: Floats) -> NDArray[np.float32]:
        single = coefficients.astype(np.float32)
        parts = np.split(single, np.cumsum([band.shape[0] for band in self.bands]))
        sums = in_threads(lambda n: self.bands[n].T @ parts[n], range(len(self.bands)))
        return np.vstack([sum(sums), self.columns.T @ single])

    def scores(self, coefficients: Floats) -> Floats:
        hashed, dense = np.split(self.weights(coefficients), [self.bands[0].shape[1]])
        products = np.vstack(in_threads(lambda band: band @ hashed, self.bands))
        scores: Floats = (products + self.columns @ dense).astype(np.float64)
        return scores


def solve(
    design: Design, classes: Classes, importance: Floats, offsets: Floats, start: Floats
) -> Floats:
    """The coefficients that minimise Σ importance × loss(offsets + scores) + |weights|² / 2.

    This is Polak and Ribière's conjugate gradient method, from the coefficients in `start`.
    """
    coefficients, scores = start, offsets + design.scores(start)
    direction = moves = earlier = np.zeros_like(scores)
    tolerance = _WARM_TOLERANCE if start.any() else _COLD_TOLERANCE
    size, descent = np.inf, 0.0
    for _ in range(_MOST_STEPS):
        gradient = importance[:, None] * slopes(scores, classes, "logistic") + coefficients
        pulls = design.scores(gradient)
        keep = max(np.vdot(gradient - earlier, pulls) / size, 0)
        earlier, size = gradient, float(np.vdot(gradient, pulls))
        direction, moves = keep * direction - gradient, keep * moves - pulls
        promise, ridge = -float(np.vdot(gradient, moves)), float(np.vdot(direction, moves))
        if min(size, promise, ridge) < 1e-12:
            break
        reach = _reach(scores, moves, importance, promise, ridge)
        coefficients, scores = coefficients + reach * direction, scores + reach * moves
        descent += reach * promise
        if reach * promise < tolerance * descent:
            break
    return coefficients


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
    reach, slope, bracket = 0.0, -promise, [0.0, promise / ridge]
    for _ in range(_MOST_STEPS):
        reach -= slope / bend
        if not bracket[0] <= reach <= bracket[1]:
            reach = sum(bracket) / 2
        slope, bend = slope_and_bend(reach)
        slope -= first + promise
        if abs(slope) < 0.02 * promise:
            break
        bracket[int(slope > 0)] = reach
    return reach
