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


class Learnt(Record, frozen=True):
    """The evidence of `runs`, oldest first, as if from one. `key` is the key's fingerprint."""

    runs: tuple[str, ...]
    key: str
    counts: NDArray[np.float64]
    sums: NDArray[np.float32]
    noise: float
    steps: Steps | None


class WarmStart:
    """What a run takes from the `earlier` ones, and leaves for the next. Call `pool` first.

    `fresh` is this run's share of all the evidence.
    """

    def __init__(self, earlier: Learnt | None = None) -> None:
        self._earlier, self.fresh = earlier, 1.0
        self._steps: Steps | None = None

    @property
    def runs(self) -> tuple[str, ...]:
        return self._earlier.runs if self._earlier else ()

    @property
    def step_factor(self) -> float:
        """The factor on this run's steps. The more that is known, the less one run changes."""
        return float(self.fresh**_STEP_POWER)

    def pool(self, total: Total, counts: Floats, view: View) -> tuple[Total, Floats]:
        """This run's sums and counts for each class, together with the earlier runs'."""
        earlier = self._earlier
        if earlier and not total.noise and _covers(total.values, earlier, view.kept * len(counts)):
            earlier = self._earlier = None  # or they would count twice
        if earlier:
            old, new = 1.0, 1.0
            self.fresh = float(counts.sum() / (counts.sum() + earlier.counts.sum()))
            if total.noise:
                # Each is weighed by its signal over its noise, which gives the most signal, and
                # the noise stays that of one run.
                before = _FADING * earlier.counts.sum() / earlier.noise
                now = counts.sum() / total.noise
                both = math.hypot(before, now)
                old, new = before / both * total.noise / earlier.noise, now / both
                self.fresh = float(new**2)
            total = Total(new * total.values + old * earlier.sums, total.noise)
            counts = new * counts + old * earlier.counts
        self._total, self._counts = total, counts
        return total, counts

    def earlier_steps(self, view: View, outputs: int) -> Floats:
        """What earlier runs added to their starting weights, for the rows of this run's view."""
        weights = np.zeros((view.width, outputs))
        if self._earlier and (steps := self._earlier.steps):
            assert view.positions is not None
            _, ours, theirs = np.intersect1d(view.positions, steps.positions, True, True)
            stored = steps.weights.reshape(-1, outputs)
            weights[ours], weights[view.kept :] = stored[theirs], stored[len(steps.positions) :]
            weights *= (1 - self.fresh) ** _KEPT_POWER / self._factors(view)
        return weights

    def keep_steps(self, view: View, weights: Floats | NDArray[np.float32]) -> None:
        """Note all that gradients have added to the starting weights, `earlier_steps` included."""
        assert view.positions is not None
        unscaled = weights.reshape(view.width, -1) * self._factors(view)
        self._steps = Steps(view.positions, unscaled.astype(np.float32).ravel())

    def learnt(self, run: str, key: str) -> Learnt:
        sums, noise = self._total.values.astype(np.float32), float(self._total.noise)
        return Learnt((*self.runs, run), key, self._counts, sums, noise, self._steps)

    def _factors(self, view: View) -> Floats:
        """About what each feature is multiplied by, once a row is brought to unit length."""
        assert view.scale is not None
        sums = self._total.values.reshape(-1, len(self._counts))[view.positions]
        totals = np.maximum(sums.sum(axis=1), self._total.noise)
        usual = np.sqrt(totals @ view.scale**2 / totals.sum()) if view.kept else 1.0
        factors: Floats = np.r_[view.scale / usual, view.dense][:, None]
        return factors


def _covers(sums: Floats, earlier: Learnt, size: int) -> bool:
    """Whether exact sums hold the earlier documents again, as from files that only grow.

    Other documents lack most of the earlier ones' rare terms, so their sums fall short there.
    """
    before = earlier.sums[:size]
    return bool(np.minimum(sums[:size], before).sum() >= _COVERED * before.sum(dtype=np.float64))
