"""Waiting for owners: how long, how often to look, and when to say who is missing."""

import math
import time
from collections.abc import Hashable

_LONGEST_SILENCE = 300.0


class Wait:
    """A deadline, polled briskly at first and then at leisure."""

    def __init__(self, seconds: float, *, quiet: float) -> None:
        """It is never reported twice within `quiet` seconds, nor in its first that many."""
        self._start, self._seconds = time.monotonic(), seconds
        self._quiet = quiet if math.isfinite(seconds) else math.inf
        self._reported_at = 0.0
        self._reported: Hashable = None

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self._start

    @property
    def left(self) -> float:
        return max(0.0, self._seconds - self.elapsed)

    @property
    def over(self) -> bool:
        return self.left == 0

    def pause(self) -> None:
        time.sleep(min(0.002 + self.elapsed / 50, 0.1))

    def worth_reporting(self, state: Hashable) -> bool:
        """Soon after the `state` changes, and ever more rarely while it does not."""
        gap = self._quiet
        if state == self._reported:
            gap = min(5 * gap + 2 * self._reported_at, _LONGEST_SILENCE)
        if self.elapsed < self._reported_at + gap:
            return False
        self._reported_at, self._reported = self.elapsed, state
        return True
