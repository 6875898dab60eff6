"""Starting from what earlier runs learnt, so that documents which have retired still count.

Everything here is computed from totals, so it costs no privacy.
"""

import math

import numpy as np
from numpy.typing import NDArray

from sottovoce.common.protocol.linear import Floats
from sottovoce.common.protocol.view import View
from sottovoce.common.records import Record
from sottovoce.server.training.totals import Total

# Chosen on the training files of imdb, semeval2017 and goemotions, with each document in one run
# and in five. simulations/benchmarks/warm_starts.py compares other values.
_KEPT_POWER = 1 / 3  # of the earlier share of the evidence: how much of the earlier steps stays
_STEP_POWER = 0.4  # of the fresh share: how far this run may move
_FADING = 0.98  # of earlier noisy sums at each run, so that an old federation still learns

_COVERED = 0.98  # of earlier exact sums, if found again, shows that their documents are back


class Steps(Record, frozen=True):
    """How far gradients moved the weights of `positions` and the dense columns, before scaling."""

    positions: NDArray[np.int32]
    weights: NDArray[np.float32]


class Pooled(Record, frozen=True):
    """Every position's sum over all classes, and the `positions` that were then summed by class."""

    totals: NDArray[np.float32]
    noise: float
    positions: NDArray[np.int32]


class Learnt(Record, frozen=True):
    """The evidence of `runs`, oldest first, as if from one. `key` is the key's fingerprint."""

    runs: tuple[str, ...]
    key: str
    counts: NDArray[np.float64]
    sums: NDArray[np.float32]
    noise: float
    steps: Steps | None
    pooled: Pooled | None = None


class WarmStart:
    """What a run takes from the `earlier` ones, and leaves for the next.

    Call `pool_totals` if the run has a pooled sum, and then `pool`, before the rest.
    `fresh` is this run's share of all the evidence.
    """

    def __init__(self, earlier: Learnt | None = None) -> None:
        self._earlier, self.fresh = earlier, 1.0
        self._steps: Steps | None = None
        self._totals: Total | None = None

    @property
    def runs(self) -> tuple[str, ...]:
        return self._earlier.runs if self._earlier else ()

    @property
    def step_factor(self) -> float:
        """The factor on this run's steps. The more that is known, the less one run changes."""
        return float(self.fresh**_STEP_POWER)

    def pool_totals(self, total: Total, counts: Floats) -> Total:
        """This run's total at each position, together with the earlier runs'."""
        if self._earlier and (pooled := self._earlier.pooled):
            if not total.noise and _covers(total.values, pooled.totals):
                self._earlier = None
            else:
                old, new = _weights(self._earlier.counts, pooled.noise, counts, total.noise)
                total = Total(new * total.values + old * pooled.totals, total.noise)
        self._totals = total
        return total

    def pool(self, total: Total, counts: Floats, view: View) -> tuple[Total, Floats]:
        """This run's sums and counts for each class, together with the earlier runs'."""
        earlier, size = self._earlier, view.kept * len(counts)
        unchecked = self._totals is None and not total.noise
        if earlier and unchecked and _covers(total.values[:size], earlier.sums[:size]):
            earlier = self._earlier = None
        if earlier:
            old, new = _weights(earlier.counts, earlier.noise, counts, total.noise)
            share = counts.sum() / (counts.sum() + earlier.counts.sum())
            self.fresh = float(new**2 if total.noise else share)
            sums: Floats | NDArray[np.float32] = earlier.sums
            if earlier.pooled:  # a position that was not summed by class held next to nothing
                sums = _moved(earlier.sums, earlier.pooled.positions, view, len(counts)).ravel()
            total = Total(new * total.values + old * sums, total.noise)
            counts = new * counts + old * earlier.counts
        self._total, self._counts, self._summed = total, counts, view.positions
        return total, counts

    def earlier_steps(self, view: View, outputs: int) -> Floats:
        """What earlier runs added to their starting weights, for the rows of this run's view."""
        if not (self._earlier and (steps := self._earlier.steps)):
            return np.zeros((view.width, outputs))
        weights = _moved(steps.weights, steps.positions, view, outputs)
        weights *= (1 - self.fresh) ** _KEPT_POWER / self._factors(view)
        return weights

    def keep_steps(self, view: View, weights: Floats | NDArray[np.float32]) -> None:
        """Note all that gradients have added to the starting weights, `earlier_steps` included."""
        assert view.positions is not None
        unscaled = weights.reshape(view.width, -1) * self._factors(view)
        self._steps = Steps(view.positions, unscaled.astype(np.float32).ravel())

    def learnt(self, run: str, key: str) -> Learnt:
        sums, noise = self._total.values.astype(np.float32), float(self._total.noise)
        pooled = None
        if (totals := self._totals) and self._summed is not None:
            pooled = Pooled(totals.values.astype(np.float32), float(totals.noise), self._summed)
        return Learnt((*self.runs, run), key, self._counts, sums, noise, self._steps, pooled)

    def _factors(self, view: View) -> Floats:
        """About what each feature is multiplied by, once a row is brought to unit length."""
        assert view.scale is not None
        total = self._totals or self._total
        sums = total.values.reshape(-1, 1 if self._totals else len(self._counts))[view.positions]
        totals = np.maximum(sums.sum(axis=1), total.noise)
        usual = np.sqrt(totals @ view.scale**2 / totals.sum()) if view.kept else 1.0
        factors: Floats = np.r_[view.scale / usual, view.dense][:, None]
        return factors


def _weights(
    earlier_counts: Floats, earlier_noise: float, counts: Floats, noise: float
) -> tuple[float, float]:
    """The factors on an earlier sum and on this run's.

    Each is weighed by its signal over its noise, which gives the most signal, and the noise stays
    that of one run.
    """
    if not noise:
        return 1.0, 1.0
    before, now = _FADING * earlier_counts.sum() / earlier_noise, counts.sum() / noise
    both = math.hypot(before, now)
    return before / both * noise / earlier_noise, now / both


def _moved(
    flat: NDArray[np.float32], positions: NDArray[np.int32], view: View, columns: int
) -> Floats:
    """Rows for `positions` and the dense columns, laid out for a view; 0 where there are none."""
    assert view.positions is not None
    _, ours, theirs = np.intersect1d(view.positions, positions, True, True)
    table, stored = np.zeros((view.width, columns)), flat.reshape(-1, columns)
    table[ours], table[view.kept :] = stored[theirs], stored[len(positions) :]
    return table


def _covers(sums: Floats, before: NDArray[np.float32]) -> bool:
    """Whether exact sums hold the earlier documents again, which must then not count twice.

    Other documents lack most of the earlier ones' rare terms, so their sums fall short there.
    """
    return bool(np.minimum(sums, before).sum() >= _COVERED * before.sum(dtype=np.float64))
