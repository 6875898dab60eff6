"""Frequency analysis: naming positions without the key, from word counts in similar text.

The commonest positions are the commonest words. Where frequencies are too close to tell, words
are told apart by the words that they occur with, starting from those already placed.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment
from scipy.sparse import csr_array

from sottovoce.client.release.matrices import Integers, frequencies, lengths, presence, row_slices
from sottovoce.client.sanitiser import Positions
from sottovoce.common.protocol.linear import Floats
from sottovoce.common.results.intervals import Estimate, mean_rate

_FIRST_GUESSES = 16
_ROUNDS_PER_SIZE = 3
_FEWEST_USES = 2
_POSITIONS_PER_GUESS = 1.5
_DRIFT = 0.1  # how far a word's log frequency moves between similar corpora, beyond sampling
_TAIL = 5  # degrees of freedom: some words move much further
_CORRELATION_WEIGHT = 1 / 8  # correlations with different words are far from independent evidence
MOST_GUESSES = 1000


@dataclass(frozen=True)
class Recovery:
    shares: Floats  # for each document, the share of its distinct words that were read
    chance: float  # the mean share if the same words were dealt to the same positions blindly
    control: Estimate  # one such deal
    words: Integers  # the columns of the words that were placed rightly, commonest first


def recover_words(
    reference: csr_array, originals: csr_array, vectors: csr_array, positions: Positions
) -> Recovery:
    """Name the positions from `reference`, then read each vector and compare with its original.

    `reference` and `originals` count the same words, whose true positions are in `positions`.
    """
    each = positions.shape[1]
    words, guesses = guess_positions(reference, vectors, each, MOST_GUESSES)

    def right(word: Integers, position: Integers) -> NDArray[np.bool_]:
        return np.asarray((positions[word] == position[:, None]).any(axis=1))

    def read(word: Integers, position: Integers) -> Floats:
        hits = right(word, position)
        cells = position[hits], word[hits]
        shape = (vectors.shape[1], originals.shape[1])
        claimed = vectors @ csr_array((np.ones(hits.sum(), np.float32), cells), shape=shape)
        return lengths(presence(originals) * claimed) / np.maximum(lengths(originals), 1)

    distinct = np.unique(words)
    truth = positions[distinct].ravel().astype(np.int64)
    reachable = np.isin(truth, guesses)
    all_right = read(distinct.repeat(each)[reachable], truth[reachable]).mean()
    placed = words[right(words, guesses)]
    return Recovery(
        shares=read(words, guesses),
        chance=min(float(all_right) * each**2 / max(words.size, 1), float(all_right)),
        control=mean_rate(read(words, np.random.default_rng(0).permutation(guesses))),
        words=placed[np.sort(np.unique(placed, return_index=True)[1])],
    )


def guess_positions(
    reference: csr_array, vectors: csr_array, each: int, most: int
) -> tuple[Integers, Integers]:
    """Pair up to `most` positions with columns of `reference`. A word takes `each` positions."""
    uses, hits = frequencies(reference), frequencies(vectors)
    positions = _commonest(hits, int(most * _POSITIONS_PER_GUESS))
    words = _commonest(uses, most).repeat(each)[: min(most, positions.size)]
    if not words.size:
        return words, words
    # Collisions and decoys add a floor to every position.
    floor = np.quantile(hits, 0.25) / vectors.shape[0]
    rates, top = (1 - floor) * uses[words] / reference.shape[0], min(words.size, _FIRST_GUESSES)
    # A randomised vector shows only some of its document's words.
    shown = np.sum(hits[positions[:top]] / vectors.shape[0] - floor) / (rates[:top].sum() + 1e-9)
    expected = floor + np.clip(shown, 1e-3, 1) * rates
    gaps = np.log(expected[:, None] * vectors.shape[0] / hits[positions])
    misfit = _TAIL * np.log1p(gaps**2 / (_TAIL * (_DRIFT**2 + 2 / uses[words, None])))
    left, right = _correlations(reference, words), _correlations(vectors, positions)
    noise = 1 / reference.shape[0] + 1 / vectors.shape[0]

    size = min(_FIRST_GUESSES, words.size)
    _, placed = linear_sum_assignment(misfit[:size])
    while True:
        for _ in range(_ROUNDS_PER_SIZE):
            width = max(int(size * _POSITIONS_PER_GUESS), placed.max() + 1)
            known, seen = left[:size, : placed.size], right[:width, placed]
            distances = (known**2).sum(1)[:, None] + (seen**2).sum(1) - 2 * known @ seen.T
            oddness = placed.size * np.log(np.maximum(distances, 0) / placed.size + noise)
            cost = misfit[:size, :width] + _CORRELATION_WEIGHT * oddness
            _, placed = linear_sum_assignment(cost)
        if size == words.size:
            return words, positions[placed]
        size = min(2 * size, words.size)


def _commonest(counts: Integers, most: int) -> Integers:
    used = np.flatnonzero(counts >= _FEWEST_USES)
    return used[np.argsort(-counts[used], kind="stable")[:most]]


def _correlations(matrix: csr_array, columns: Integers) -> Floats:
    """The correlation between each two of these columns."""
    chosen, count = presence(matrix[:, columns]), matrix.shape[0]
    together = np.zeros((columns.size, columns.size))
    for rows in row_slices(np.full(count, columns.size)):
        # A sparse product is quicker for short texts, and a dense one for long.
        part = chosen[rows] if chosen.nnz < 0.05 * count * columns.size else chosen[rows].toarray()
        together += part.T @ part
    shares = together.diagonal() / count
    spread = np.sqrt(shares * (1 - shares)) + 1e-9
    correlations: Floats = (together / count - np.outer(shares, shares)) / np.outer(spread, spread)
    np.fill_diagonal(correlations, 0)
    return correlations
