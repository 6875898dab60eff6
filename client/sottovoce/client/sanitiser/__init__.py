"""Texts to keyed Bloom vectors, as docs/vectors.md specifies."""

from sottovoce.client.sanitiser.blocks import Vocabulary
from sottovoce.client.sanitiser.repairing import repair
from sottovoce.client.sanitiser.rules.lexicons import lexicon
from sottovoce.client.sanitiser.tokens.hashing import keyed_digests, text_digests
from sottovoce.client.sanitiser.tokens.tokeniser import Texts, Tokens, tokenise
from sottovoce.client.sanitiser.vectors import Vectors, bloom_matrix, embed, vectorise, vocabulary

__all__ = [
    "Texts",
    "Tokens",
    "Vectors",
    "Vocabulary",
    "bloom_matrix",
    "embed",
    "keyed_digests",
    "lexicon",
    "repair",
    "text_digests",
    "tokenise",
    "vectorise",
    "vocabulary",
]
