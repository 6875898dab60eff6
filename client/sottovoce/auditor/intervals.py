"""How well scores tell members from others: the AUC, the ROC curve and a rate's lower end."""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy import optimize, special

from sottovoce.common.protocol.linear import Floats
from sottovoce.common.results.intervals import Estimate

TAIL = 0.025  # how often the truth lies beyond one end of a 95% interval


def least_rate(share: float, trials: int, tail: float) -> float:
    """Clopper and Pearson's lower end. Wilson's is too high for a few successes, or a far tail."""
    hits = share * trials
    return float(special.betaincinv(hits, trials - hits + 1, tail)) if hits > 0 else 0.0


def auc(members: ArrayLike, others: ArrayLike, tail: float = TAIL) -> Estimate:
    """The chance that a member scores above another document, with ties counting a half.

    The interval is a score interval. Its variance is the larger of DeLong's, which follows the
    data but vanishes at an AUC of 1, and Newcombe's, which assumes a shape but never vanishes.
    """
    inside, outside = _sorted(members), _sorted(others)
    m, n = inside.size, outside.size
    if not (m and n):
        return Estimate(0.5, (0.0, 1.0))
    wins, losses = _share_below(inside, outside), _share_below(outside, inside)
    value, z = float(wins.mean()), float(special.ndtri(tail))
    delong = float(wins.var() / max(m - 1, 1) + losses.var() / max(n - 1, 1))

    def side(area: float) -> int:
        shape = (1 - area) / (2 - area) + area / (1 + area)
        newcombe = area * (1 - area) * (1 + ((m + n) / 2 - 1) * shape) / (m * n)
        return 1 if (area - value) ** 2 <= z * z * max(delong, newcombe) else -1

    low, high = (end if side(end) > 0 else optimize.bisect(side, value, end) for end in (0.0, 1.0))
    return Estimate(value, (low, high), min(m, n))


def auc_ceiling(rho: float) -> float:
    """The highest AUC that Gaussian noise of this cost allows."""
    return float(special.ndtr(math.sqrt(rho)))


def roc(members: ArrayLike, others: ArrayLike) -> tuple[Floats, Floats]:
    """False and true positive rates from (0, 0) to (1, 1), one point for each distinct score."""
    inside, outside = _sorted(members), _sorted(others)
    thresholds = np.union1d(inside, outside)[::-1]

    def flagged(scores: Floats) -> Floats:
        counts = scores.size - np.searchsorted(scores, thresholds)
        return np.concatenate([[0.0], counts / max(scores.size, 1)])

    return flagged(outside), flagged(inside)


def _sorted(scores: ArrayLike) -> Floats:
    return np.sort(np.asarray(scores, dtype=np.float64))


def _share_below(scores: Floats, ordered: Floats) -> Floats:
    doubled = np.searchsorted(ordered, scores, "left") + np.searchsorted(ordered, scores, "right")
    return doubled / (2.0 * ordered.size)
