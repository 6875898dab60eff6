"""The audit of a vectors file, from its inputs to its findings."""

import hashlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
from msgspec import structs
from scipy.sparse import csr_array
from threadpoolctl import threadpool_limits

from sottovoce.auditor import utility
from sottovoce.auditor.vectors import experiments, paper
from sottovoce.auditor.vectors.inputs import Inputs, load_inputs
from sottovoce.auditor.vectors.results import VectorsAudit
from sottovoce.auditor.wording import excerpt
from sottovoce.client.keys.shared_key import SharedKey
from sottovoce.client.privacy.snapshot import copy_shares
from sottovoce.client.reading import ReadOptions, Source, read_batches, read_corpus
from sottovoce.client.release.file import load_vectors
from sottovoce.client.release.matrices import Integers, frequencies, placement, presence
from sottovoce.client.sanitiser import Vectors
from sottovoce.client.using.personal.learner import Examples, Learner
from sottovoce.common.errors import SottovoceError
from sottovoce.common.output.progress import advance, step
from sottovoce.common.protocol.linear import output_count, predictions
from sottovoce.common.results.metrics import copies_in
from sottovoce.common.storage.files import StrPath

_FOLDS = 5
_EXPOSED = 10


def audit_vectors(
    vectors: StrPath,
    *,
    originals: Source,
    key: SharedKey | StrPath,
    reference: Source | None = None,
    candidates: int | None = None,
    options: ReadOptions | None = None,
    seed: int = 0,
) -> VectorsAudit:
    """Measure what releasing a vectors file would disclose, and what sanitising cost.

    `originals` may be in any order. `reference` is similar public text for frequency analysis.
    `candidates` is how many of the originals the observer holds; by default, all.
    """
    path = Path(vectors)
    key = SharedKey.of(key)
    release = load_vectors(path, key)
    count, header = len(release), release.header
    if count < 2:
        raise SottovoceError(f"{path} holds one vector, so it is plain whose it is")
    if candidates is not None and not 1 <= candidates <= count:
        raise SottovoceError(f"the observer can hold from 1 to {count:,} candidate originals")
    corpus = read_corpus(originals, options or ReadOptions())
    public = None if reference is None else _texts(reference, options or ReadOptions())
    with step(f"Matching {count:,} vectors with their originals"):
        inputs = load_inputs(release, corpus, key, candidates or count, seed)

    # The keyless linker takes about as long as all the rest, so it gets a core of its own.
    with step(f"Testing {count:,} vectors"), threadpool_limits(1), ThreadPoolExecutor(1) as pool:
        keyless = pool.submit(experiments.keyless_risk, inputs)
        advance(note="reading words")
        read = experiments.word_risk(inputs, public, key)
        advance(note="linking with the key")
        keyed, membership, matches = experiments.keyed_risks(inputs)
        advance(note="measuring accuracy")
        accuracy = _accuracy(inputs)
        papers = paper.paper_disclosure_risk(inputs.words, inputs.released.matrix)
        advance(note="linking without the key")
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    return VectorsAudit(
        header=header,
        documents=count,
        candidates=inputs.candidates,
        file_name=path.name,
        file_bytes=path.stat().st_size,
        file_sha256=digest,
        keyless=keyless.result(),
        keyed=keyed,
        membership=membership,
        matches=matches,
        words_read=read,
        own_reference=reference is None,
        paper_disclosure_risk=papers,
        filter_false_positive_rate=paper.filter_false_positive_rate(
            placement(inputs.positions, header.spec.positions)
        ),
        words_lost=utility.words_lost(inputs.words, inputs.positions),
        accuracy=accuracy,
        exposed=_most_exposed(inputs, inputs.order[np.flatnonzero(matches.linked == 1)]),
    )


def _texts(source: Source, options: ReadOptions) -> pl.Series:
    """A reference needs no labels. It is read like the originals if it can be, else by itself."""
    for attempt in (replace(options, label_column=None), ReadOptions()):
        try:
            return pl.concat([batch.texts for batch in read_batches(source, attempt)])
        except SottovoceError as error:
            failure = error
    raise failure


def _accuracy(inputs: Inputs) -> utility.AccuracyLost:
    """Cross-validate the learner that trains alone. Copies of a document share a fold."""
    truth, labels = inputs.plain.classes, inputs.header.label_names
    if len(labels) == 1:  # a model needs a second class, though no document has it
        labels = (*labels, "")
    groups = inputs.order[inputs.groups].astype(np.uint64)
    shares, no_columns = copy_shares(groups), np.zeros((truth.size, 0), np.float32)
    spec = structs.replace(inputs.header.spec, lexicon=False)

    def learnt(matrix: csr_array) -> tuple[Integers, Integers]:
        """The documents that were tested, and the predictions for them."""
        vectors = Vectors(presence(matrix), no_columns, groups)
        learner = Learner(Examples(vectors, truth, shares, groups, spec, len(labels)))
        offsets = np.zeros((truth.size, output_count(len(labels))))
        return learner.checked, predictions(learner.tune(offsets, shares[learner.checked]).scores)

    tested, before = learnt(inputs.words)
    if inputs.header.randomiser is None:
        _, after = learnt(inputs.plain.matrix)
    else:
        names, ranks = np.unique(groups, return_inverse=True)
        folds, after = ranks * _FOLDS // len(names), np.zeros_like(before)
        for fold in np.unique(folds[tested]):
            given, own = inputs.released.take(np.flatnonzero(folds != fold)), folds[tested] == fold
            if given.classes.size:
                unseen = inputs.plain.matrix[tested[own]]
                after[own] = utility.learn_from_randomised(given.matrix, given.classes, unseen)
    copies = copies_in(groups[tested])
    return utility.accuracy_lost(truth[tested], before, after, labels, copies=copies)


def _most_exposed(inputs: Inputs, linked: Integers) -> list[tuple[str, str, int, int]]:
    """Of the documents that the key holder linked, those with the most words that no other has."""
    unique = (presence(inputs.words[linked]) @ (frequencies(inputs.words) == 1)).astype(int)
    best = np.argsort(-unique, kind="stable")[:_EXPOSED]
    chosen = inputs.corpus.take(linked[best])
    texts = map(excerpt, chosen.texts)
    return list(zip(texts, chosen.labels, chosen.rows.tolist(), unique[best].tolist(), strict=True))
