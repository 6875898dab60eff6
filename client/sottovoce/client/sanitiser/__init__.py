"""Texts to keyed Bloom vectors, as docs/vectors.md specifies."""

from sottovoce.client.sanitiser.hashing import keyed_digests
from sottovoce.client.sanitiser.lexicons import lexicon
from sottovoce.client.sanitiser.tokens import Texts
from sottovoce.client.sanitiser.vectors import Vectors, bloom_matrix, vectorise
from sottovoce.client.sanitiser.vocabulary import Vocabulary, vocabulary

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
