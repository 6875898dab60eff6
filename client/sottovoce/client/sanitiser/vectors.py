"""Documents as rows, put together from the spec's feature blocks."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from sottovoce.client.keys.shared_key import SharedKey
from sottovoce.client.sanitiser import bloom, dictionary, encoder_columns, lexicon_columns
from sottovoce.client.sanitiser.blocks import Batch, Vocabulary
from sottovoce.client.sanitiser.emphasis import grades_for
from sottovoce.client.sanitiser.hashing import text_digests
from sottovoce.client.sanitiser.terms import dropped
from sottovoce.client.sanitiser.tokens import Texts, Tokens, as_read, tokenise
from sottovoce.common.features.spec import Spec

# By the names that `Spec.blocks` gives them.
_FEATURES = {
    "bloom": bloom.features,
    "dictionary": dictionary.features,
    "lexicon": lexicon_columns.features,
    "encoder": encoder_columns.features,
}
_VOCABULARIES = {"bloom": bloom.vocabulary, "dictionary": dictionary.vocabulary}


@dataclass(frozen=True)
class Vectors:
    """For each document: its positions, its dense columns, and the hash that picks a split."""

    matrix: sparse.csr_array
    columns: NDArray[np.float32]
    digests: NDArray[np.uint64]

    def __len__(self) -> int:
        return len(self.digests)

    def take(self, indices: ArrayLike) -> "Vectors":
        rows = np.asarray(indices, np.intp)
        return Vectors(self.matrix[rows], self.columns[rows], self.digests[rows])


def vectorise(
    texts: Texts | Tokens, key: SharedKey, spec: Spec, embeddings: NDArray[np.float32] | None = None
) -> Vectors:
    """Sanitise texts. What a document gets depends on no other, which the privacy bound needs.

    Tokens, of the spec's version, and `embeddings` save doing that work again.
    """
    tokens = texts if isinstance(texts, Tokens) else tokenise(texts, version=spec.version)
    batch = Batch(tokens, key, spec, embeddings)
    parts = [_FEATURES[block.name](batch) for block in spec.blocks]
    columns = np.hstack([part.columns for part in parts])
    return Vectors(parts[0].matrix, columns, text_digests(batch.tokens, key))


def embed(texts: pl.Series, spec: Spec) -> NDArray[np.float32]:
    """The `embeddings` that `vectorise` takes, for a spec with an encoder."""
    assert spec.encoder is not None
    return encoder_columns.embed(as_read(texts, spec.version), spec.encoder)


def vocabulary(texts: Texts, key: SharedKey, spec: Spec) -> Vocabulary:
    batch = Batch(tokenise(texts, version=spec.version), key, spec)
    return _VOCABULARIES[spec.blocks[0].name](batch)


def bloom_matrix(texts: Texts, key: SharedKey, spec: Spec) -> sparse.csr_array:
    """The Bloom block alone, without the work for the rest."""
    # Phrases are found among all tokens, so where they matter, none is dropped before that.
    early = frozenset() if grades_for(spec.weighting) else dropped(spec)
    tokens = tokenise(texts, early, version=spec.version)
    return bloom.features(Batch(tokens, key, spec)).matrix
