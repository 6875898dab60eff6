"""The Bloom block: terms at keyed positions, and the readable terms behind them.

Rows come from one sort of integers that each hold a row and a position.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy import sparse

from sottovoce.client.keys.shared_key import SharedKey
from sottovoce.client.sanitiser.cues import Cues
from sottovoce.client.sanitiser.hashing import positions_of
from sottovoce.client.sanitiser.ragged import Integers, Ragged, bounds_of, joined, side_by_side
from sottovoce.client.sanitiser.terms import (
    GRADE_BITS,
    GRADE_WEIGHT,
    Runs,
    Terms,
    Vocabulary,
    grades_for,
)
from sottovoce.client.sanitiser.tokens import Tokens
from sottovoce.common.features.spec import Spec
from sottovoce.common.threads import in_threads

_WINDOW = 512


def rows(tokens: Tokens, known: Cues | None, key: SharedKey, spec: Spec) -> sparse.csr_array:
    terms = Terms(tokens, known, key, spec)
    return _stacked(tokens.map(_RowMaker(terms, key, spec)), spec)


class _PackedRows(NamedTuple):
    sizes: Integers
    positions: NDArray[np.int32]
    values: NDArray[np.unsignedinteger] | None  # grades, counts, or None where all are 1


class _RowMaker:
    """A cell is 32 bits: the low bits of a row's number, then a position, then a grade."""

    def __init__(self, terms: Terms, key: SharedKey, spec: Spec) -> None:
        self._terms = terms
        self._key = key
        self._spec = spec
        self._graded = grades_for(spec.weighting) is not None
        self._grade_bits = GRADE_BITS if self._graded else 1
        self._singles = positions_of(terms.digests, key, spec) << self._grade_bits
        self._position_bits = (spec.positions - 1).bit_length()

    def __call__(self, words: Ragged) -> _PackedRows:
        cells = side_by_side([self._cells(group) for group in self._terms.runs(words)])
        values = cells.values
        used = self._position_bits + self._grade_bits
        values |= (np.arange(len(cells), dtype=np.uint32) << used).repeat(cells.sizes)
        # Row numbers start again when they run out of bits, and so does the sort.
        for start, end in pairwise([*cells.bounds[: -1 : 2 ** (32 - used)].tolist(), len(values)]):
            _sort(values[start:end])
        graded = values
        values = values >> self._grade_bits
        last = np.empty(len(values), bool)
        np.not_equal(values[1:], values[:-1], out=last[:-1])
        last[cells.bounds[1:][cells.sizes > 0] - 1] = True
        lasts = last.nonzero()[0]
        positions = values.take(lasts).view(np.int32)
        positions &= 2**self._position_bits - 1
        sizes = Ragged(lasts, lasts.searchsorted(cells.bounds)).sizes
        if self._graded:
            # Of the terms at one position, the sort left the highest grade last.
            grades = graded.take(lasts).astype(np.uint8) & (2**GRADE_BITS - 1)
            return _PackedRows(sizes, positions, grades)
        if self._spec.weighting == "presence":
            return _PackedRows(sizes, positions, None)
        counts = np.empty_like(lasts)
        counts[:1] = lasts[:1] + 1
        np.subtract(lasts[1:], lasts[:-1], out=counts[1:])
        return _PackedRows(
            sizes, positions, counts.astype(np.min_scalar_type(counts.max(initial=0)))
        )

    def _cells(self, group: list[Runs]) -> Ragged:
        """The position and grade of each term, document by document."""
        stream = group[0].stream
        each = self._spec.positions_per_term
        grid = np.empty((len(stream.values), len(group), each), np.uint32)
        for column, runs in enumerate(group):
            if runs.digests is None:
                placed = self._singles.take(runs.stream.values, axis=0)
            else:
                placed = positions_of(runs.digests, self._key, self._spec) << self._grade_bits
            np.bitwise_or(placed, runs.grades[:, None], out=grid[:, column])
        cells = Ragged(grid.ravel(), stream.bounds * (len(group) * each))
        return cells.where(cells.values & (2**self._grade_bits - 1) != 0)


def _sort(cells: NDArray[np.integer]) -> None:
    """Sort cells that are already in order of row.

    NumPy sorts up to 512 numbers in vector registers, and a stable sort then has little to merge.
    One plain sort is up to twenty times slower.
    """
    whole = len(cells) // _WINDOW * _WINDOW
    cells[whole:].sort()
    if whole:
        cells[:whole].reshape(-1, _WINDOW).sort()
        cells.sort(kind="stable")


def _stacked(parts: Sequence[_PackedRows], spec: Spec) -> sparse.csr_array:
    bounds = bounds_of(np.concatenate([part.sizes for part in parts]))
    positions = np.empty(bounds[-1], np.int32)
    values = np.empty(bounds[-1], np.float32)
    starts = bounds_of([len(part.positions) for part in parts])
    unit = np.float32(GRADE_WEIGHT if grades_for(spec.weighting) else 1)

    def fill(number: int) -> None:
        part = parts[number]
        span = slice(starts[number], starts[number + 1])
        positions[span] = part.positions
        np.multiply(1 if part.values is None else part.values, unit, out=values[span])

    in_threads(fill, range(len(parts)))
    matrix = sparse.csr_array(
        (values, positions, bounds.astype(np.int32) if bounds[-1] < 2**31 else bounds),
        shape=(len(bounds) - 1, spec.positions),
    )
    matrix.has_canonical_format = True
    return matrix


def vocabulary(tokens: Tokens, known: Cues | None, key: SharedKey, spec: Spec) -> Vocabulary:
    """The terms in alphabetical order, so that their order does not depend on the key."""
    terms = Terms(tokens, known, key, spec)
    symbols = pl.Series(terms.symbols(), dtype=pl.String).str.replace_all("ı", "i", literal=True)
    documents = joined(tokens.map(lambda words: words))
    graded = grades_for(spec.weighting) is not None
    names = []
    digests = []
    counts = []
    for runs in (runs for group in terms.runs(documents) for runs in group):
        starts, matrix = _distinct(runs, terms, graded)
        words = [symbols.gather(runs.stream.values[starts + n]) for n in range(runs.length)]
        names.append(pl.select(pl.concat_str(words, separator=" ")).to_series())
        if runs.digests is None:
            digests.append(terms.digests[runs.stream.values[starts]])
        else:
            digests.append(runs.digests[starts])
        counts.append(matrix)
    spelt = pl.concat(names).rename("term")
    order = spelt.arg_sort().to_numpy()
    matrix = sparse.hstack(counts, format="csr")[:, order]
    matrix.sort_indices()
    positions = positions_of(np.concatenate(digests)[order], key, spec)
    return Vocabulary(
        spelt.gather(order), positions.view(np.int32), matrix, np.empty((len(order), 0))
    )


def _distinct(runs: Runs, terms: Terms, graded: bool) -> tuple[np.ndarray, sparse.csr_array]:
    """Where each distinct run starts once, and what each document has of each."""
    starts = runs.grades.nonzero()[0]
    if runs.digests is None:  # sorting the symbols is far quicker than sorting their every use
        symbols = runs.stream.values.take(starts)
        used = np.bincount(symbols, minlength=len(terms.digests)) > 0
        distinct = np.unique(terms.digests[used, 0])
        numbers = distinct.searchsorted(terms.digests[:, 0]).take(symbols)
    else:
        distinct, numbers = np.unique(runs.digests[starts, 0], return_inverse=True)
    examples = np.empty(len(distinct), np.intp)
    examples[numbers] = starts
    cells = runs.stream.rows.take(starts) * len(distinct) + numbers
    cells = np.sort(cells << GRADE_BITS | runs.grades.take(starts))
    lasts = np.diff(cells >> GRADE_BITS, append=-1).nonzero()[0]
    cells, grades = np.divmod(cells.take(lasts), 2**GRADE_BITS)
    values = grades * GRADE_WEIGHT if graded else np.diff(lasts, prepend=-1)
    documents, columns = np.divmod(cells, len(distinct))
    return examples, sparse.csr_array(
        (values.astype(np.float32), (documents.astype(np.int32), columns.astype(np.int32))),
        shape=(len(runs.stream), len(distinct)),
    )
