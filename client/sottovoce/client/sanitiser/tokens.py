"""Documents to numbered tokens, doing the slow work once for each distinct chunk of text.

A chunk is what lies between two spaces. No token holds a space, so a document's tokens are those
of its chunks in turn.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import polars as pl

from sottovoce.client.sanitiser.ragged import Ragged, bounds_of
from sottovoce.client.sanitiser.text import MARKUP, TOKEN, normalise_all

Texts = pl.Series | Sequence[str]
T = TypeVar("T")

_BLOCK_BYTES = 2**18


@dataclass(frozen=True)
class Tokens:
    """The distinct words, the words of each chunk, and the chunks of each block of documents."""

    words: list[str]
    chunks: Ragged
    blocks: list[Ragged]

    def map(self, step: Callable[[Ragged], T]) -> list[T]:
        """Apply `step` to each block, given as the word numbers of each of its documents."""
        with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
            return list(pool.map(lambda block: step(block.expand(self.chunks)), self.blocks))


def tokenise(texts: Texts) -> Tokens:
    texts = pl.Series(texts, dtype=pl.String).fill_null("")
    chunks, documents = _number(texts.str.split(" "))
    words, table = _number(normalise_all(chunks).str.extract_all(TOKEN))
    table = table.where(~words.is_in(MARKUP).to_numpy()[table.values])
    return Tokens(words.to_list(), table, [documents])


def _number(lists: pl.Series) -> tuple[pl.Series, Ragged]:
    flat = lists.explode(empty_as_null=False)
    distinct = flat.unique()
    numbers = flat.cast(pl.Enum(distinct)).to_physical().to_numpy().astype(np.intp)
    return distinct, Ragged(numbers, bounds_of(lists.list.len().to_numpy()))
