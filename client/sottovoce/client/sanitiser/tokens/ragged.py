"""Lists of integer lists, held as two flat arrays."""

from collections.abc import Sequence
from itertools import chain

import numpy as np
from numpy.typing import ArrayLike, NDArray

Integers = NDArray[np.intp]


class Ragged:
    """List i is `values[bounds[i] : bounds[i + 1]]`."""

    def __init__(self, values: NDArray[np.integer], bounds: Integers) -> None:
        self.values, self.bounds = values, bounds
        self.sizes = bounds[1:] - bounds[:-1]

    def __len__(self) -> int:
        return len(self.bounds) - 1

    @property
    def rows(self) -> Integers:
        """The list that each value is in."""
        return np.arange(len(self)).repeat(self.sizes)

    def slice(self, start: int, end: int) -> "Ragged":
        bounds = self.bounds[start : end + 1]
        return Ragged(self.values[bounds[0] : bounds[-1]], bounds - bounds[0])

    def where(self, kept: NDArray[np.bool_]) -> "Ragged":
        indices = kept.nonzero()[0]
        return Ragged(self.values.take(indices), indices.searchsorted(self.bounds))

    def enclosed(self, value: int) -> "Ragged":
        """With `value` before and after each list that is not empty."""
        filled = self.sizes > 0
        ends = np.column_stack([self.bounds[:-1][filled], self.bounds[1:][filled]]).ravel()
        return Ragged(np.insert(self.values, ends, value), bounds_of(self.sizes + 2 * filled))

    def expand(self, table: "Ragged") -> "Ragged":
        """Put the whole of `table`'s list v in place of each value v."""
        values = self.values.astype(np.intp, copy=False)
        sizes = table.sizes.take(values)
        bounds = bounds_of(sizes)
        indices = (table.bounds.take(values) - bounds[:-1]).repeat(sizes)
        indices += np.arange(len(indices))
        return Ragged(table.values.take(indices), bounds.take(self.bounds))


def bounds_of(sizes: ArrayLike) -> Integers:
    sizes = np.asarray(sizes, np.intp)
    bounds = np.zeros(len(sizes) + 1, np.intp)
    sizes.cumsum(out=bounds[1:])
    return bounds


def joined(parts: Sequence[Ragged]) -> Ragged:
    sizes = np.concatenate([part.sizes for part in parts])
    return Ragged(np.concatenate([part.values for part in parts]), bounds_of(sizes))


def side_by_side(parts: Sequence[Ragged]) -> Ragged:
    """List i of the result is list i of each part in turn."""
    if len(parts) == 1:
        return parts[0]
    count = len(parts[0])
    order = np.arange(len(parts) * count).reshape(len(parts), count).T.ravel()
    return Ragged(order, np.arange(count + 1) * len(parts)).expand(joined(parts))


def numbered(lists: Sequence[Sequence[str]]) -> tuple[list[str], Ragged]:
    """The distinct strings, and the lists with each string's number in its place."""
    flat = list(chain.from_iterable(lists))
    numbers = {string: number for number, string in enumerate(dict.fromkeys(flat))}
    values = np.fromiter(map(numbers.__getitem__, flat), np.intp, len(flat))
    return list(numbers), Ragged(values, bounds_of(list(map(len, lists))))
