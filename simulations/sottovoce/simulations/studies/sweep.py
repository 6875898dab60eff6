"""The paper's experiment on one corpus: each classifier at each m and k, and on plain words."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.sparse import csr_array
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.svm import SVC, LinearSVC

from sottovoce.auditor.vectors.keyless import keyless_relink
from sottovoce.auditor.vectors.paper import (
    filter_false_positive_rate,
    paper_disclosure_risk,
    wrong_link_rate,
)
from sottovoce.client.keys.shared_key import SharedKey
from sottovoce.client.reading import Corpus
from sottovoce.client.reading.classes import class_indices
from sottovoce.client.release.matrices import compact, placement
from sottovoce.client.sanitiser import bloom_matrix, vectorise, vocabulary
from sottovoce.common.features.spec import Spec
from sottovoce.common.protocol.linear import Classes
from sottovoce.common.results.metrics import paired_differences
from sottovoce.simulations.population import Randomness
from sottovoce.simulations.studies.measurements import (
    Job,
    Measurement,
    deal,
    held_out,
    quality_rows,
    sample_of,
)
from sottovoce.simulations.studies.settings import Settings

_ENOUGH_SCORED = 10_000
_MOST_IN_SAMPLE = 2_000
_MOST_DENSE_CELLS = 40_000_000
_MOST_LINKED = 1_000

# These cost far more than one pass over the vectors, so they get a sample of a large corpus.
COSTLY = ("rbf-svm", "forest", "gaussian-bayes", "rbf-svm-auto")
TREES = 40


@dataclass(frozen=True)
class Sweep:
    """A corpus in random order. The costly classifiers see only its first `sample` documents."""

    name: str
    texts: pl.Series
    classes: Classes
    folds: list[NDArray[np.bool]]
    sample: int
    sample_folds: list[NDArray[np.bool]]
    terms: int
    key: SharedKey
    settings: Settings

    def folds_for(self, classifier: str) -> list[NDArray[np.bool]]:
        return self.sample_folds if classifier in COSTLY else self.folds


@dataclass(frozen=True)
class Point:
    """The results at one m and k, and each classifier's predictions with their truth."""

    rows: list[Measurement]
    predictions: dict[Measurement, tuple[Classes, Classes]]


def prepare_sweep(name: str, corpus: Corpus, settings: Settings) -> Sweep | None:
    """None if the corpus is too small, or too uniform, to cross-validate."""
    randomness = Randomness(settings.seed)
    key = SharedKey(randomness.draw("key"))
    corpus = corpus.take(
        sample_of(corpus.texts, settings.documents, randomness.generator("sample"))
    )
    classes = class_indices(corpus, tuple(corpus.classes))
    digests = vectorise(corpus.texts, key, settings.spec).digests
    words = vocabulary(corpus.texts, key, settings.spec).matrix
    each = settings.specs()[-1].positions_per_term
    sample = min(len(corpus), _MOST_IN_SAMPLE)
    while sample * compact(words[:sample]).shape[1] * each > _MOST_DENSE_CELLS:
        sample = sample * 4 // 5
    folds, sample_folds = (
        list(held_out(deal(digests[:n], classes[:n], settings.folds), classes[:n], _ENOUGH_SCORED))
        for n in (len(corpus), max(sample, 1))
    )
    if not words.nnz or not folds:
        return None
    terms = words.shape[1]
    return Sweep(name, corpus.texts, classes, folds, sample, sample_folds, terms, key, settings)


def sweep_jobs(sweep: Sweep) -> list[Job[Point]]:
    return [partial(_point, sweep, spec) for spec in (None, *sweep.settings.specs())]


def sweep_rows(sweep: Sweep, points: Sequence[Point]) -> Iterator[Measurement]:
    """The points' rows, and what sanitising changed. The first point is that of plain words."""
    plain, *sanitised = points
    yield from plain.rows
    for point in sanitised:
        yield from point.rows
        for row, (truth, after) in point.predictions.items():
            _, before = plain.predictions[replace(row, positions=None, hashes=None)]
            changes = paired_differences(truth, after, before, int(sweep.classes.max()) + 1)
            yield row.estimated("accuracy_change", changes["accuracy"])


def _point(sweep: Sweep, spec: Spec | None) -> Point:
    """With no spec, the vectors have a column for each term."""
    base = Measurement("sweep", sweep.name)
    terms = vocabulary(sweep.texts, sweep.key, spec or sweep.settings.spec)
    if spec is None:
        vectors, rows = terms.matrix.copy(), []
        if sweep.settings.spec.weighting == "presence":
            vectors.data[:] = 1
    else:
        base = replace(base, positions=spec.positions, hashes=spec.hashes)
        start = time.process_time()
        vectors = bloom_matrix(sweep.texts, sweep.key, spec)
        rows = [base.measured("sanitising_seconds", time.process_time() - start, len(sweep.texts))]
        rows += _disclosure(base, terms.matrix, vectors, spec)
        collisions = filter_false_positive_rate(placement(terms.positions, spec.positions))
        rows.append(base.measured("information_loss_collisions", collisions, len(sweep.texts)))

    predictions = {}
    for name in sweep.settings.classifiers:
        if folds := sweep.folds_for(name):
            row = replace(base, classifier=name)
            truth = np.concatenate([sweep.classes[: len(fold)][fold] for fold in folds])
            predicted, seconds = _cross_validate(sweep, name, vectors)
            predictions[row] = truth, predicted
            rows += quality_rows(row, truth, predicted)
            rows.append(row.measured("seconds", seconds, len(folds[0])))
    return Point(rows, predictions)


def _cross_validate(sweep: Sweep, name: str, vectors: csr_array) -> tuple[Classes, float]:
    """The predictions for each fold in turn, and the processor time that one fold took."""
    folds = sweep.folds_for(name)
    count, width = len(folds[0]), vectors.shape[1]
    matrix, classes = compact(vectors[:count]).astype(np.float64), sweep.classes[:count]
    predicted, start = [], time.process_time()
    for fold in folds:
        train, test = matrix[~fold], matrix[fold]
        if sweep.settings.spec.weighting == "tfidf":
            weights = TfidfTransformer().fit(train)
            train, test = weights.transform(train), weights.transform(test)
        predicted.append(fit_and_predict(name, train, classes[~fold], test, width))
    return np.concatenate(predicted), (time.process_time() - start) / len(folds)


def _disclosure(
    base: Measurement, words: csr_array, vectors: csr_array, spec: Spec
) -> list[Measurement]:
    count = words.shape[0]
    risk = paper_disclosure_risk(words, vectors)
    # The corpus is in random order, so its neighbour's vector is a stranger's to each document.
    strangers = vectors[np.roll(np.arange(count), 1)]
    relinked = keyless_relink(words, vectors, spec, most_targets=_MOST_LINKED)
    return [
        base.estimated("paper_disclosure_risk", risk),
        base.estimated("paper_disclosure_risk_control", paper_disclosure_risk(words, strangers)),
        base.measured("chance", 1 / count, count),
        base.estimated("keyless_relink", relinked),
        base.measured("information_loss_links", wrong_link_rate(risk.value, count), count),
    ]


def fit_and_predict(
    name: str, train: csr_array, classes: Classes, test: csr_array, width: int
) -> Classes:
    """`width` is the vectors' length before the unused positions were dropped."""
    if name == "gaussian-bayes":
        train, test = train.toarray(), test.toarray()
    # A feature that never varies divides by zero in Gaussian Naive Bayes; the first class wins.
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.asarray(_estimator(name, train, width).fit(train, classes).predict(test))


def _estimator(name: str, train: csr_array, width: int) -> Any:
    match name:
        case "logistic":
            return LogisticRegression(solver="newton-cg", tol=1e-3)
        case "linear-svm":
            # On raw counts of long documents, the dual solver or a finer tolerance takes minutes.
            return LinearSVC(dual=False, tol=1e-2)
        case "bayes":
            return MultinomialNB()
        case "gaussian-bayes":
            return GaussianNB()
        case "forest":
            return RandomForestClassifier(TREES, random_state=0)
    # One sparse product gives the same kernel as libsvm's own loop, several times sooner.
    gamma = 1 / width if name == "rbf-svm-auto" else _scaled_gamma(train, width)
    return SVC(kernel=partial(rbf_kernel, gamma=gamma))


def _scaled_gamma(train: csr_array, width: int) -> float:
    """scikit-learn's gamma="scale", as if the unused positions were still there."""
    cells = train.shape[0] * width
    variance = float(train.data @ train.data / cells - (train.data.sum() / cells) ** 2)
    return 1 / (width * variance) if variance > 0 else 1.0
