"""The originals and their vectors, checked against each other and lined up row by row."""

import hashlib
from dataclasses import dataclass, field

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from sottovoce.auditor.intervals import auc
from sottovoce.auditor.vectors.keyed import Labelled, identities, plausibility
from sottovoce.client.keys.keystream import Keystream
from sottovoce.client.keys.shared_key import SharedKey
from sottovoce.client.reading import Corpus
from sottovoce.client.reading.classes import class_indices
from sottovoce.client.release.file import Header, Release
from sottovoce.client.release.matrices import Integers, row_groups
from sottovoce.client.release.randomiser import Randomiser, randomise
from sottovoce.client.release.selection import kept_positions, one_of_each
from sottovoce.client.sanitiser import Positions, bloom_matrix, vocabulary
from sottovoce.common.errors import SottovoceError
from sottovoce.common.output.progress import log

_ADVICE = "give the file that was sanitised, with the same reading options"
# In half-widths of a 95% interval: an honest file is refused less than once in a million audits.
_MISFIT = 2.5


@dataclass(frozen=True, eq=False)
class Inputs:
    """Row i of every matrix here belongs to document i of `corpus`."""

    corpus: Corpus
    terms: pl.Series = field(repr=False)  # in alphabetical order, as in the paper's word matrix
    positions: Positions = field(repr=False)
    words: csr_array
    groups: Integers  # copies of a document share a number
    plain: Labelled  # the vectors before any randomisation
    expected: Labelled  # what a key holder works out: `plain`, or the positions that are kept
    released: Labelled
    header: Header
    order: Integers  # the documents in random order
    candidates: int  # the observer holds this many, from the start of `order`
    seed: int

    @property
    def halves(self) -> tuple[Integers, Integers]:
        """Two sets of documents. As a control, one's vectors are passed off as the other's."""
        half = self.order.size // 2
        order = np.argsort(self.order[self.groups], kind="stable")  # copies stay together
        return order[:half], order[half : 2 * half]

    @property
    def chance(self) -> float:
        """How often a vector picked blindly is a document's own, or a copy's."""
        return float(np.sum(np.bincount(self.groups) ** 2.0) / self.order.size**2)


def load_inputs(
    release: Release, corpus: Corpus, key: SharedKey, candidates: int, seed: int
) -> Inputs:
    spec, randomiser = release.header.spec, release.header.randomiser
    try:
        classes = class_indices(corpus, release.header.label_names)
    except SottovoceError:
        raise SottovoceError(
            f"{corpus.source} has labels that the vectors file does not; {_ADVICE}"
        ) from None
    plain = Labelled(bloom_matrix(corpus.texts, key, spec), classes)
    filed = Labelled(release.matrix, release.classes)
    # Seeded by the file, so that an audit can be repeated. The twin never leaves this process.
    stream = Keystream(hashlib.sha256(filed.matrix.indices.tobytes()).digest())
    rows = redrawn = np.arange(len(corpus))
    if randomiser is None:
        rows = _originals_of(filed, plain, corpus.source)
    elif release.header.merged_copies:
        groups = row_groups(vocabulary(corpus.texts, key, spec).matrix)
        rows, redrawn = one_of_each(groups, stream), one_of_each(groups, stream)
    corpus, plain = corpus.take(rows), plain.take(rows)
    words = vocabulary(corpus.texts, key, spec)
    expected = released = plain
    if randomiser is not None:
        expected = Labelled(kept_positions(words, spec.positions, randomiser.kept), plain.classes)
        released = _twin(filed, expected, classes[redrawn], randomiser, stream, corpus.source)
    if not words.matrix.nnz:
        raise SottovoceError(f"{corpus.source} has no words; check which column holds the text")
    groups, order = row_groups(words.matrix), np.random.default_rng(seed).permutation(len(release))
    text = corpus, words.terms, words.positions, words.matrix, groups
    return Inputs(*text, plain, expected, released, release.header, order, candidates, seed)


def _originals_of(filed: Labelled, plain: Labelled, source: str) -> Integers:
    """For each vector in the file, a different original that yields exactly it and its label."""
    wanted, present = identities(filed, plain)
    wanted, order = np.sort(wanted), np.argsort(present, kind="stable")
    earlier_copies = np.arange(wanted.size) - np.searchsorted(wanted, wanted)
    indices = np.searchsorted(present[order], wanted) + earlier_copies
    if missing := np.count_nonzero(indices >= np.searchsorted(present[order], wanted, "right")):
        raise SottovoceError(
            f"{missing:,} of the {wanted.size:,} vectors have no original in {source}; {_ADVICE}"
        )
    if extra := present.size - wanted.size:
        log.info("Leaving out %s documents that have no vector in the file", f"{extra:,}")
    return np.sort(order[indices])


def _twin(
    filed: Labelled,
    kept: Labelled,
    redrawn: Integers,
    randomiser: Randomiser,
    stream: Keystream,
    source: str,
) -> Labelled:
    """Randomise the originals again, this time knowing which output is whose.

    The file's own pairing is lost on purpose: if the originals and the key could recover it, so
    could an observer who holds them. The file must then look like its twin. Where copies'
    labels conflict, both are compared with `redrawn` classes, so that neither has the advantage.
    """
    count = kept.classes.size
    if filed.classes.size != count:
        raise SottovoceError(
            f"there are {filed.classes.size:,} vectors, but {count:,} documents in {source}; "
            + _ADVICE
        )
    twin = Labelled(*randomise(kept.matrix, kept.classes, randomiser, stream))
    sample = Labelled(kept.matrix, redrawn).take(
        np.argsort(stream.integers(count, np.uint64))[:2000]
    )
    fit = auc(plausibility(sample, filed, randomiser), plausibility(sample, twin, randomiser))
    if abs(fit.value - 0.5) > _MISFIT * (fit.high - fit.low) / 2:
        raise SottovoceError(
            f"the vectors are closer to {source} than their ε allows; do not release this file"
            if fit.value > 0.5
            else f"the vectors were not made from {source}; {_ADVICE}"
        )
    return twin
