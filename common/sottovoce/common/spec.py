"""How a text becomes a vector. Owners who share a spec and a key get the same vectors."""

from typing import Literal

from sottovoce.common.errors import SottovoceError
from sottovoce.common.limits import MAX_POSITIONS
from sottovoce.common.records import Record

SPEC_VERSION = 1

# Dense columns that an owner computes from a public lexicon. They are never hashed.
LEXICON_COLUMNS = 2

Scheme = Literal["summed", "classic"]
Weighting = Literal["presence", "counts", "tfidf"]


class Spec(Record, frozen=True):
    positions: int = 2**18
    hashes: int = 3
    scheme: Scheme = "summed"
    ngrams: tuple[int, int] = (1, 2)
    weighting: Weighting = "presence"
    lexicon: bool = True
    version: int = SPEC_VERSION

    def __post_init__(self) -> None:
        if not 2 <= self.positions <= MAX_POSITIONS:
            raise SottovoceError(f"positions must be from 2 to {MAX_POSITIONS:,}")

    @property
    def columns(self) -> int:
        """How many dense columns stand beside the positions."""
        return LEXICON_COLUMNS if self.lexicon else 0
