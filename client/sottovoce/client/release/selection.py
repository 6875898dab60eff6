"""Which documents, and which of their positions, go on to be randomised."""

import numpy as np
from scipy.sparse import csr_array

from sottovoce.client.keys.keystream import Keystream
from sottovoce.client.release import matrices
from sottovoce.client.sanitiser import Vocabulary, lexicon


def one_of_each(groups: matrices.Integers, stream: Keystream) -> matrices.Integers:
    """A random member of each group of copies. Randomising k copies apart would cost kε."""
    order = np.argsort(stream.integers(groups.size, np.uint64))
    return order[np.unique(groups[order], return_index=True)[1]]


def kept_positions(words: Vocabulary, positions: int, count: int) -> csr_array:
    """Up to `count` positions of each document, taking those of sentiment words first.

    A budget spent on "the" teaches nothing. The lexicon is public and ties are broken by a hash of
    the document, so no document affects another's row. The guarantee depends on that.
    """
    placement = matrices.placement(words.positions, positions)
    vectors = words.matrix @ placement
    in_lexicon = np.flatnonzero(words.terms.is_in(list(lexicon())).to_numpy())
    salts = matrices.row_digests(vectors).repeat(matrices.lengths(vectors))
    draws = matrices.scramble(salts + vectors.indices.astype(np.uint64))
    ranks = matrices.with_values(vectors, 1 + draws / 2.0**65)
    ranks += matrices.presence(words.matrix[:, in_lexicon] @ placement[in_lexicon])
    return matrices.presence(matrices.largest_per_row(ranks, count))
