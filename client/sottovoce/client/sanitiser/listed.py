"""A dictionary's vectors: only listed words count, and each has a position to itself.

The key shuffles the positions. The list's own scores are added up here, into one dense column,
since scores laid out by position would tell the coordinator which word is where.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy import sparse

from sottovoce.client.key import SharedKey
from sottovoce.client.keystream import Keystream
from sottovoce.client.sanitiser import cues
from sottovoce.client.sanitiser.hashing import Positions, digests_of, document_digests
from sottovoce.client.sanitiser.lexicons import lexicon
from sottovoce.client.sanitiser.ragged import Integers, Ragged
from sottovoce.client.sanitiser.tokens import Tokens
from sottovoce.client.sanitiser.versions import RULES
from sottovoce.client.word_list import WordList
from sottovoce.common.errors import SottovoceError
from sottovoce.common.linear import Floats
from sottovoce.common.spec import SPEC_VERSION, Spec
from sottovoce.common.word_lists import PUBLIC

NEGATED_SCORE = -0.74  # VADER's factor (Hutto and Gilbert 2014)


@cache
def public_list(version: int = SPEC_VERSION) -> WordList:
    rules = RULES[version]
    rated = {**rules.ratings(), **lexicon()} if rules.lists_ratings else lexicon()
    entries, scores = zip(*sorted(rated.items()), strict=True)
    return WordList(entries, scores)


def word_list_of(key: SharedKey, spec: Spec) -> WordList:
    if spec.word_list == PUBLIC:
        return public_list(spec.version)
    if key.word_list is None or key.word_list.name != spec.word_list:
        raise SottovoceError(
            f"this dictionary needs the word list named {spec.word_list}; give it with --word-list"
        )
    return key.word_list


def starting_scores(words: WordList) -> Floats:
    """A score for each form: every entry as it stands, then every entry negated."""
    scores = np.array(words.scores)
    return np.concatenate([scores, NEGATED_SCORE * scores])


@dataclass(frozen=True)
class Layout:
    """For each form of a list's entries, its position and what it adds to the dense columns."""

    words: WordList
    positions: Integers
    columns: Floats

    @classmethod
    def of(cls, key: SharedKey, spec: Spec) -> "Layout":
        words = word_list_of(key, spec)
        # Unused positions are shuffled in too, so that no range of them stands out.
        draws = Keystream(key.derive("dictionary")).words(spec.positions, np.uint64)
        scores = starting_scores(words)
        assert len(scores) <= spec.positions
        # Lists come on any scale, and training expects a typical score of 1.
        scores /= np.sqrt(np.mean(np.square(words.scores))) or 1
        columns = np.column_stack([scores, np.ones(len(scores))])
        return cls(words, draws.argsort(kind="stable")[: len(scores)], columns)

    @property
    def terms(self) -> pl.Series:
        entries = pl.Series(self.words.entries)
        return pl.concat([entries, "(not) " + entries])


def listed_vectors(
    tokens: Tokens, key: SharedKey, spec: Spec
) -> tuple[sparse.csr_array, NDArray[np.float32], NDArray[np.uint64]]:
    """The fields of `Vectors`."""
    layout = Layout.of(key, spec)
    found = forms_in(tokens, layout.words, spec.version)
    places = layout.positions.take(found.indices).astype(found.indices.dtype)
    columns = (found @ layout.columns).astype(np.float32)
    matrix = sparse.csr_array(
        (found.data, places, found.indptr), shape=(found.shape[0], spec.positions)
    )
    matrix.sort_indices()
    digests = digests_of(tokens.words, key)
    hashes = tokens.map(lambda documents: document_digests(documents, digests, key))
    return matrix, columns, np.concatenate(hashes)


def listed_terms(
    tokens: Tokens, key: SharedKey, spec: Spec
) -> tuple[pl.Series, Positions, sparse.csr_array]:
    """The fields of `Vocabulary`."""
    layout = Layout.of(key, spec)
    found, terms = forms_in(tokens, layout.words, spec.version), layout.terms.rename("term")
    order = terms.arg_sort().to_numpy()
    order = order[found.sum(axis=0)[order] > 0]
    return terms.gather(order), layout.positions[order, None].astype(np.int32), found[:, order]


def forms_in(tokens: Tokens, words: WordList, version: int = SPEC_VERSION) -> sparse.csr_array:
    """A row for each document, with a 1 for each form that occurs in it."""
    trie = _Trie.of(words, tokens.words)
    known = cues.Cues(tokens.words, version, lexicons=False)

    def forms(documents: Ragged) -> sparse.csr_array:
        starts, entries = trie.matches(documents)
        rows = documents.rows.take(starts)
        negated = cues.negated(documents, known.in_context(documents)).take(starts)
        cells = rows.astype(np.int32), (entries + negated * len(words.entries)).astype(np.int32)
        matrix = sparse.csr_array(
            (np.ones(len(rows), np.float32), cells), shape=(len(documents), 2 * len(words.entries))
        )
        matrix.data[:] = 1
        return matrix

    return sparse.vstack(tokens.map(forms), format="csr")


@dataclass(frozen=True)
class _Trie:
    """The entries that a corpus's words can spell. The root is node 0.

    An edge is its node times the number of words, plus its word. -1 stands for none.
    """

    from_root: Integers
    edges: Integers
    targets: Integers
    entries: Integers

    @classmethod
    def of(cls, words: WordList, vocabulary: list[str]) -> "_Trie":
        numbers = {word: number for number, word in enumerate(vocabulary)}
        nodes: dict[int, int] = {}
        ends = {}
        for index, entry in enumerate(words.entries):
            path, node = [numbers.get(word, -1) for word in entry.split(" ")], 0
            if -1 not in path:
                for word in path:
                    node = nodes.setdefault(node * len(numbers) + word, len(nodes) + 1)
                ends[node] = index
        edges = np.array(list(nodes), np.intp)
        order = edges.argsort()
        edges, targets = edges.take(order), order + 1
        from_root, entries = np.full(len(numbers), -1), np.full(len(nodes) + 1, -1)
        from_root[edges[edges < len(numbers)]] = targets[edges < len(numbers)]
        entries[list(ends)] = list(ends.values())
        return cls(from_root, edges, targets, entries)

    def matches(self, documents: Ragged) -> tuple[Integers, Integers]:
        """Where each match starts, and its entry. One that lies within a longer one is left out."""
        nodes = self.from_root.take(documents.values)
        starts = np.flatnonzero(nodes >= 0)
        nodes = nodes.take(starts)
        limits = documents.bounds.take(documents.bounds.searchsorted(starts, side="right"))
        entries, ends = np.full(len(starts), -1), np.zeros(len(starts), np.intp)
        alive, length = np.arange(len(starts)), 1
        while len(alive):
            following, ended = starts.take(alive) + length, self.entries.take(nodes)
            whole = ended >= 0
            entries[alive[whole]], ends[alive[whole]] = ended[whole], following[whole]
            edges = nodes * len(self.from_root) + documents.values.take(following, mode="clip")
            at = self.edges.searchsorted(edges)
            going = (self.edges.take(at, mode="clip") == edges) & (following < limits.take(alive))
            alive, nodes, length = alive[going], self.targets.take(at[going]), length + 1
        kept = np.diff(np.maximum.accumulate(ends), prepend=0) > 0
        return starts[kept], entries[kept]
