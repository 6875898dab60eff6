"""How Bloom vectors become the rows that a model sees."""

import numpy as np
from numpy.typing import NDArray

from sottovoce.common.features.spec import Spec
from sottovoce.common.records import Record


class View(Record, frozen=True):
    """A row is the kept positions times their `scale`, then the dense columns times theirs.

    `positions` is ascending; None keeps all `kept` of them, and a `scale` of None is all ones.
    With `binary`, every value is first set to 1. With `normalise`, the positions' part is brought
    to unit length. `dense` has a factor for each dense column and, last, the constant that
    carries the intercept.
    """

    kept: int
    dense: NDArray[np.float32]
    positions: NDArray[np.int32] | None = None
    scale: NDArray[np.float32] | None = None
    normalise: bool = True
    binary: bool = False

    @property
    def width(self) -> int:
        return self.kept + len(self.dense)

    def check(self, spec: Spec) -> None:
        """Raise ValueError unless this view fits vectors of the given spec."""
        positions = self.positions
        if self.kept != (spec.positions if positions is None else len(positions)):
            raise ValueError("wrong number of positions")
        if positions is not None:
            edges = np.concatenate([[-1], positions, [spec.positions]])
            if (np.diff(edges) <= 0).any():
                raise ValueError("positions out of order or range")
        for factors, size in ((self.scale, self.kept), (self.dense, spec.columns + 1)):
            if factors is not None and (len(factors) != size or not np.isfinite(factors).all()):
                raise ValueError("factors of the wrong size, or not finite")


def dense_factors(spec: Spec, length: float, constant: float) -> NDArray[np.float32]:
    """A view's `dense`, which brings each block's columns to about this `length`."""
    factors = [length / block.norm for block in spec.blocks for _ in range(block.columns)]
    return np.array([*factors, constant], np.float32)
