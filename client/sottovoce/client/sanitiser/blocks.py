"""What a feature block takes and gives. `vectors` lists the blocks' modules.

Each has `features(batch)`, and one with positions also has `vocabulary(batch)`. What a document
gets must depend on no other document, bit for bit: the privacy bound rests on that.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy import sparse

from sottovoce.client.keys.shared_key import SharedKey
from sottovoce.client.sanitiser.cues import rewritten
from sottovoce.client.sanitiser.hashing import Positions
from sottovoce.client.sanitiser.tokens import Tokens
from sottovoce.common.features.spec import Spec
from sottovoce.common.protocol.linear import Floats


@dataclass(frozen=True)
class Batch:
    """`embeddings` are the encoder's for these documents, if they are known already."""

    tokens: Tokens
    key: SharedKey
    spec: Spec
    embeddings: NDArray[np.float32] | None = None

    @cached_property
    def rewritten(self) -> Tokens:
        """The tokens for a block that reads cues or ratings."""
        return rewritten(self.tokens, self.spec.version, lexicons=self.spec.lexicon)


class Features(NamedTuple):
    """A row for each document: the block's dense columns, and its positions if it has them."""

    columns: NDArray[np.float32]
    matrix: sparse.csr_array | None = None


@dataclass(frozen=True)
class Vocabulary:
    """The readable terms behind the positions, in alphabetical order. This stays at the owner.

    `matrix` says how often each document has each term or, under emphasis, its greatest weight
    there. `columns` is what a term adds to its block's dense columns.
    """

    terms: pl.Series
    positions: Positions
    matrix: sparse.csr_array
    columns: Floats
