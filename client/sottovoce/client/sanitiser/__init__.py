"""Texts to keyed Bloom vectors, as docs/vectors.md specifies."""

from sottovoce.client.sanitiser.blocks import Vocabulary
from sottovoce.client.sanitiser.rules.lexicons import lexicon
from sottovoce.client.sanitiser.tokens.hashing import keyed_digests
from sottovoce.client.sanitiser.tokens.tokeniser import Texts
from sottovoce.client.sanitiser.vectors import Vectors, bloom_matrix, vectorise, vocabulary

__all__ = [
    "Texts",
    "Vectors",
    "Vocabulary",
    "bloom_matrix",
    "keyed_digests",
    "lexicon",
    "vectorise",
    "vocabulary",
]
