"""Documents to numbered tokens, doing the slow work once for each distinct chunk of text.

A chunk is what lies between two spaces. No token holds a space, so a document's tokens are those
of its chunks in turn. The numbers depend on the batch and on threads; no result depends on them.
"""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import TypeVar

import numpy as np
import polars as pl

from sottovoce.client.sanitiser.ragged import Integers, Ragged, bounds_of, joined, numbered
from sottovoce.client.sanitiser.text import MARKUP, PLAIN_TOKEN, UNUSUAL, tokens_of
from sottovoce.common.errors import SottovoceError
from sottovoce.common.limits import MAX_DOCUMENT_BYTES

Texts = pl.Series | Iterable[str]
S = TypeVar("S")
T = TypeVar("T")

# Under this many bytes, polars takes longer to start than Python takes to finish.
_FEW_BYTES = 2**16
# A block's arrays stay in the processor's cache, and its row numbers need at most 12 bits.
_BLOCK_BYTES = 2**19
_BLOCK_DOCUMENTS = 4000
_BLOCK_CHUNKS = 2**15


@dataclass(frozen=True)
class Tokens:
    """The distinct words, the words of each chunk, and the chunks of each block of documents."""

    words: list[str]
    chunks: Ragged
    blocks: list[Ragged]

    def map(self, step: Callable[[Ragged], T]) -> list[T]:
        """Apply `step` to each block, given as the word numbers of each of its documents."""
        return _in_threads(lambda block: step(block.expand(self.chunks)), self.blocks)


def tokenise(texts: Texts) -> Tokens:
    series, sizes = _checked(texts)
    if sizes.sum() + len(sizes) < _FEW_BYTES:
        words, chunks = numbered([tokens_of(text) for text in series.to_list()])
        blocks = [_singles(np.arange(len(series)))]
    else:
        numbering = _Numbering()
        blocks = _in_threads(
            lambda part: numbering.lists(part.str.split(" ")), _blocks(series, sizes)
        )
        words, chunks = _cut(numbering.strings())
    for markup in MARKUP:
        if markup in words:
            chunks = chunks.where(chunks.values != words.index(markup))
    return Tokens(words, chunks, blocks)


class _Numbering:
    """Numbers distinct strings as they come, from any thread."""

    def __init__(self) -> None:
        self._categories = pl.Categories.random()
        # polars forgets the strings as soon as no series has this type.
        self._anchor = pl.Series(dtype=pl.Categorical(self._categories))

    def lists(self, lists: pl.Series) -> Ragged:
        return self.flat(lists.explode(empty_as_null=False), lists.list.len().to_numpy())

    def flat(self, strings: pl.Series, sizes: Sequence[int] | np.ndarray) -> Ragged:
        return Ragged(strings.cast(self._anchor.dtype).to_physical().to_numpy(), bounds_of(sizes))

    def strings(self) -> pl.Series:
        return self._categories.to_series()


def _cut(chunks: pl.Series) -> tuple[list[str], Ragged]:
    """The distinct words, and those of each chunk."""
    numbering = _Numbering()
    unusual = chunks.str.contains(UNUSUAL).to_numpy()

    def cut(places: Integers) -> Ragged:
        part = chunks.gather(places)
        if not unusual[places[0]]:
            return numbering.lists(part.str.to_lowercase().str.extract_all(PLAIN_TOKEN))
        # Python alone cuts these, however many there are, since polars has other Unicode tables.
        lists = [tokens_of(chunk) for chunk in part.to_list()]
        strings = pl.Series(list(chain.from_iterable(lists)), dtype=pl.String)
        return numbering.flat(strings, list(map(len, lists)))

    groups = [
        places[start : start + _BLOCK_CHUNKS]
        for places in (unusual.nonzero()[0], (~unusual).nonzero()[0])
        for start in range(0, len(places), _BLOCK_CHUNKS)
    ]
    table = joined(_in_threads(cut, groups))
    order = np.empty(len(chunks), np.intp)
    order[np.concatenate(groups)] = np.arange(len(chunks))
    return numbering.strings().to_list(), _singles(order).expand(table)


def _checked(texts: Texts) -> tuple[pl.Series, Integers]:
    """The texts, with a missing one taken as empty, and the size of each in bytes."""
    if isinstance(texts, str | bytes):
        raise SottovoceError("expected a list of documents, not a single string")
    try:
        series = texts if isinstance(texts, pl.Series) else pl.Series(list(texts), dtype=pl.String)
    except (TypeError, ValueError, pl.exceptions.PolarsError):
        # polars would quote the document.
        raise SottovoceError("every document must be a string of valid Unicode") from None
    if series.dtype != pl.String:
        series = series.cast(pl.String)
    if series.has_nulls():
        series = series.fill_null("")
    sizes = series.str.len_bytes().to_numpy().astype(np.intp)
    if sizes.max(initial=0) > MAX_DOCUMENT_BYTES:
        raise SottovoceError(
            f"document {sizes.argmax() + 1:,} is longer than {MAX_DOCUMENT_BYTES:,} bytes; "
            "split it or leave it out"
        )
    return series, sizes


def _blocks(series: pl.Series, sizes: Integers) -> list[pl.Series]:
    totals = np.maximum(sizes, _BLOCK_BYTES // _BLOCK_DOCUMENTS).cumsum() // _BLOCK_BYTES
    starts = np.diff(totals, prepend=-1).nonzero()[0].tolist()
    return [series.slice(start, end - start) for start, end in pairwise([*starts, len(series)])]


def _singles(values: Integers) -> Ragged:
    return Ragged(values, np.arange(len(values) + 1))


def _in_threads(step: Callable[[S], T], items: Sequence[S]) -> list[T]:
    if len(items) == 1:
        return [step(items[0])]
    # More threads than this would mostly wait for the interpreter's lock.
    with ThreadPoolExecutor(min(pl.thread_pool_size(), 4)) as pool:
        return list(pool.map(step, items))
