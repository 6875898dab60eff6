"""What the observer is shown: the owners' documents and rare words, trained on or held out."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from msgspec.structs import replace
from numpy.typing import NDArray
from scipy import sparse

from sottovoce.auditor.run.records import OwnerRecord
from sottovoce.client.documents import Documents
from sottovoce.client.key import SharedKey
from sottovoce.client.sanitiser import Vectors, Vocabulary, vocabulary
from sottovoce.client.snapshot import Snapshot
from sottovoce.common.federation import Federation
from sottovoce.common.linear import Classes
from sottovoce.common.spec import Spec

Flags = NDArray[np.bool_]


@dataclass(frozen=True)
class Cases:
    """Independent trials, each tied to one document.

    Scores are fitted on the `calibration` half and judged on the other.
    """

    documents: Classes
    member: Flags
    calibration: Flags


@dataclass(frozen=True)
class Candidates:
    """Every audited document, with its owner's place in the roster and whether it was trained on.

    `units` has a row for each of `cases`, which marks all of an author's documents, or else one
    copy of a text. `words` are the rare words' trials, with their `positions`.
    """

    documents: Documents
    vectors: Vectors
    places: Classes
    member: Flags
    units: sparse.csr_array
    cases: Cases
    words: Cases
    positions: Classes

    @property
    def prior(self) -> float:
        """The share of documents trained on. The plan makes it public."""
        return float(np.clip(self.member.mean(), 0.01, 0.99)) if len(self.member) else 0.5


def pooled(records: Sequence[OwnerRecord]) -> Documents:
    """The owners' documents in turn. Each owner bounds an author's part by itself."""
    tables = [record.documents.table for record in records]
    if records[0].documents.authors is not None:
        tables = [
            table.with_columns(author=pl.lit(f"{number} ") + pl.col("author").str.strip_chars())
            for number, table in enumerate(tables)
        ]
    return Documents(pl.concat(tables))


def as_if_trained(
    documents: Documents, key: SharedKey, federation: Federation, vectors: Vectors | None = None
) -> Snapshot:
    """A snapshot that holds nothing out, so it tells what any candidate would have added."""
    plan = replace(federation.plan, validation=0.0, test=0.0)
    return Snapshot.of(documents, key, replace(federation, plan=plan), vectors)


def single_words(documents: Documents, key: SharedKey, spec: Spec) -> Vocabulary:
    """The vocabulary of the shortest terms that the spec has, which are usually words."""
    ngrams = (spec.ngrams[0], spec.ngrams[0])
    # Other weightings add prefixes and marked copies, but leave a plain word where it is.
    plain = replace(spec, ngrams=ngrams, char_ngrams=None, weighting="counts")
    return vocabulary(documents.texts, key, spec if spec.word_list else plain)


def candidates_of(
    documents: Documents,
    vectors: Vectors,
    places: Classes,
    member: Flags,
    words: Vocabulary,
    key: SharedKey,
) -> Candidates:
    # The key fixes the halves, so a second audit cannot be a second try at a lower figure.
    random = np.random.default_rng(int.from_bytes(key.derive("audit halves")))
    authors = documents.authors
    # Copies of a text, and an author's documents, share a split: they are one trial, not several.
    names = vectors.digests if authors is None else authors.fill_null("").rank("dense").to_numpy()
    _, first, unit_of = np.unique(names, return_index=True, return_inverse=True)
    counted = first if authors is None else np.arange(len(documents))
    units = sparse.csr_array(
        (np.ones(len(counted)), (unit_of[counted], counted)), shape=(len(first), len(documents))
    )

    order = np.lexsort((random.random(len(first)), places[first], member[first]))
    turn = np.empty(len(first), np.int64)
    turn[order] = np.arange(len(first))
    calibration = turn % 2 == 0
    holders, positions = _rare_words(words, unit_of, random)
    held = unit_of[holders]
    return Candidates(
        documents,
        vectors,
        places,
        member,
        units,
        Cases(first, member[first], calibration),
        Cases(holders, member[holders], calibration[held]),
        positions,
    )


def _rare_words(
    words: Vocabulary, unit_of: Classes, random: np.random.Generator
) -> tuple[Classes, Classes]:
    """For each unit that has one, a word found in one document alone: where, and its positions."""
    cells = words.matrix.tocoo()
    rare = np.flatnonzero(np.bincount(cells.col, minlength=cells.shape[1])[cells.col] == 1)
    rare = random.permutation(rare)
    chosen = rare[np.unique(unit_of[cells.row[rare]], return_index=True)[1]]
    return cells.row[chosen].astype(np.int64), words.positions[cells.col[chosen]].astype(np.int64)
