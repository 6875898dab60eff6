"""Numbers for the distinct strings among millions, several times faster than polars' categories."""

from collections.abc import Sequence
from itertools import count

import numpy as np
import polars as pl
from numpy.typing import NDArray

from sottovoce.client.sanitiser.tokens.ragged import Ragged, bounds_of
from sottovoce.common.threads import in_threads

# Distinct strings, and lists that hold each string's index among them.
Numbered = tuple[pl.Series, Ragged]

_FEW = 2000


def number(lists: pl.Series) -> Numbered:
    distinct, numbers = _distinct(lists.explode(empty_as_null=False))
    return distinct, Ragged(numbers, bounds_of(lists.list.len().to_numpy()))


def merged(parts: Sequence[Numbered]) -> tuple[pl.Series, list[Ragged]]:
    """Renumber the parts, in place, so that they share one series of strings."""
    distinct, numbers = _distinct(pl.concat([strings for strings, _ in parts], rechunk=True))
    starts = bounds_of([len(strings) for strings, _ in parts])

    def renumber(index: int) -> Ragged:
        lists = parts[index][1]
        lists.values = numbers[starts[index] :].take(lists.values)
        return lists

    return distinct, in_threads(renumber, range(len(parts)))


def _distinct(strings: pl.Series) -> tuple[pl.Series, NDArray[np.uint32]]:
    indices = np.arange(len(strings), dtype=np.uint32)
    examples = _examples(strings, indices, 0)
    chosen = (examples == indices).nonzero()[0]
    indices[chosen] = np.arange(len(chosen), dtype=np.uint32)
    return strings[chosen], indices.take(examples)


def _examples(strings: pl.Series, indices: NDArray[np.uint32], seed: int) -> NDArray[np.uint32]:
    """For each string, the index of one that equals it: the same index for all that are equal.

    Strings write their indices in a hash table, and each reads back the one that stayed. Those that
    find another string there try again. The hash affects only the time that this takes.
    """
    if len(strings) < _FEW:
        seen: dict[str, int] = {}
        return np.fromiter(map(seen.setdefault, strings.to_list(), count()), np.uint32)
    size = 2 << len(strings).bit_length()
    slots = strings.hash(seed).to_numpy().view(np.intp) & (size - 1)
    table = np.empty(size, np.uint32)
    table[slots] = indices
    examples = table.take(slots)
    # Indexing is five times faster than `gather`, which casts the indices there and back.
    lost = (strings[examples] != strings).to_numpy().nonzero()[0]
    if len(lost):
        examples[lost] = lost.take(_examples(strings[lost], indices[: len(lost)], seed + 1))
    return examples
