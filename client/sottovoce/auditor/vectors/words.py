"""How much of each document an observer with no key and no original can read."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from sottovoce.auditor.intervals import Estimate, mean_rate
from sottovoce.auditor.vectors.frequency import guess_positions
from sottovoce.client.release.matrices import Integers, lengths, presence
from sottovoce.client.sanitiser.hashing import Positions
from sottovoce.common.linear import Floats

MOST_GUESSES = 1000


@dataclass(frozen=True)
class Recovery:
    shares: Floats  # for each document, the share of its distinct words that were read
    chance: float  # the mean share if the same words were dealt to the same positions blindly
    control: Estimate  # one such deal
    words: Integers  # the columns of the words that were placed rightly, commonest first


def recover_words(
    reference: csr_array,
    originals: csr_array,
    vectors: csr_array,
    positions: Positions,
    *,
    seed: int = 0,
) -> Recovery:
    """Name the positions from `reference`, then read each vector and compare with its original.

    `reference` and `originals` count the same words, whose true places are in `positions`.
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
        control=mean_rate(read(words, np.random.default_rng(seed).permutation(guesses))),
        words=placed[np.sort(np.unique(placed, return_index=True)[1])],
    )
