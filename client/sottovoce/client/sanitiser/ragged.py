"""Lists of integer lists, held as two flat arrays."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

Integers = NDArray[np.intp]


@dataclass(frozen=True)
class Ragged:
    """List i is `values[bounds[i] : bounds[i + 1]]`."""

    values: Integers
    bounds: Integers

    def __len__(self) -> int:
        return len(self.bounds) - 1

    @cached_property
    def sizes(self) -> Integers:
        return self.bounds[1:] - self.bounds[:-1]

    @cached_property
    def rows(self) -> Integers:
        """The list that each value is in."""
        return np.arange(len(self)).repeat(self.sizes)

    def where(self, kept: NDArray[np.bool_]) -> "Ragged":
        indices = kept.nonzero()[0]
        return Ragged(self.values.take(indices), indices.searchsorted(self.bounds))

    def expand(self, table: "Ragged") -> "Ragged":
        """Put the whole of `table`'s list v in place of each value v."""
        sizes = table.sizes.take(self.values)
        bounds = bounds_of(sizes)
        indices = (table.bounds.take(self.values) - bounds[:-1]).repeat(sizes)
        indices += np.arange(len(indices))
        return Ragged(table.values.take(indices), bounds.take(self.bounds))


def bounds_of(sizes: ArrayLike) -> Integers:
    sizes = np.asarray(sizes, np.intp)
    bounds = np.zeros(len(sizes) + 1, np.intp)
    sizes.cumsum(out=bounds[1:])
    return bounds
