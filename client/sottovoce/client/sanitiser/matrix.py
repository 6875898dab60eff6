"""Sparse rows from a block's terms, by one sort of integers that each hold a row and a position."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from sottovoce.client.key import SharedKey
from sottovoce.client.sanitiser.hashing import Placer
from sottovoce.client.sanitiser.ragged import Integers, Ragged, bounds_of
from sottovoce.client.sanitiser.terms import Terms
from sottovoce.common.spec import Spec


class Block(NamedTuple):
    sizes: Integers
    positions: NDArray[np.int32]
    counts: NDArray[np.float32] | None


class RowMaker:
    def __init__(self, terms: Terms, key: SharedKey, spec: Spec) -> None:
        self._terms, self._spec = terms, spec
        self._place = Placer(key, spec)
        self._singles = self._place(terms.digests)
        self._bits = (spec.positions - 1).bit_length()

    def __call__(self, words: Ragged) -> Block:
        kind = np.uint32 if len(words) << self._bits < 2**32 else np.uint64
        # The first cell of each row, and of one row more, which takes what is not a term.
        origins = np.arange(len(words) + 1, dtype=kind) << self._bits
        parts, stream = [], None
        for runs in self._terms.runs(words):
            if runs.stream is not stream:
                stream, rows = runs.stream, origins[:-1].repeat(runs.stream.sizes)[:, None]
            if runs.digests is None:
                part = self._singles.take(runs.stream.values, axis=0) | rows
            else:
                part = self._place(runs.digests) | rows[: runs.count]
                part[runs.straddling()] = origins[-1]
            parts.append(part.ravel())
        cells = np.concatenate([*parts, origins[-1:]])
        cells.sort()
        lasts = (cells[1:] != cells[:-1]).nonzero()[0]
        cells = cells.take(lasts)
        sizes = np.diff(cells.searchsorted(origins))
        cells &= 2**self._bits - 1
        positions = cells.astype(np.uint32, copy=False).view(np.int32)
        if self._spec.weighting == "presence":
            return Block(sizes, positions, None)
        counts = np.empty(len(lasts), np.float32)
        counts[:1] = lasts[:1] + 1
        np.subtract(lasts[1:], lasts[:-1], out=counts[1:])
        return Block(sizes, positions, counts)


def stacked(blocks: Sequence[Block], spec: Spec) -> sparse.csr_array:
    bounds = bounds_of(np.concatenate([block.sizes for block in blocks]))
    positions = np.concatenate([block.positions for block in blocks])
    counts = [block.counts for block in blocks if block.counts is not None]
    values = np.concatenate(counts) if counts else np.ones(len(positions), np.float32)
    matrix = sparse.csr_array(
        (values, positions, bounds.astype(np.int32) if bounds[-1] < 2**31 else bounds),
        shape=(len(bounds) - 1, spec.positions),
    )
    matrix.has_canonical_format = True
    return matrix
