"""Texts to keyed Bloom vectors, as docs/vectors.md specifies."""

from sottovoce.client.sanitiser.hashing import keyed_digests
from sottovoce.client.sanitiser.lexicons import lexicon
from sottovoce.client.sanitiser.vectors import Vectors, bloom_matrix, vectorise
from sottovoce.client.sanitiser.vocabulary import Vocabulary, vocabulary, word_positions

__all__ = [
    "Vectors",
    "Vocabulary",
    "bloom_matrix",
    "keyed_digests",
    "lexicon",
    "vectorise",
    "vocabulary",
    "word_positions",
]
