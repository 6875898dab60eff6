"""Information loss as users mean it: words lost to collisions, and accuracy lost."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, hstack

from sottovoce.client.release.matrices import Integers, frequencies, placement, presence
from sottovoce.client.sanitiser import Positions
from sottovoce.common.features.blocks import encoder_block
from sottovoce.common.features.spec import Spec
from sottovoce.common.results.intervals import Estimate, mean_rate
from sottovoce.common.results.metrics import paired_differences

_MOST_WEIGHTS = 2**20
_SMOOTHING = 10
_FULL_WEIGHT_ROWS = 200_000  # more share this weight, or the fit would take ever more steps
_LEXICON_SCALE = 0.2  # about the size of a word's value, so that the fit converges quickly


@dataclass(frozen=True)
class WordsLost:
    """A word is lost when a commoner one holds each of its positions. These are exact counts."""

    words: int
    lost: int
    share: float
    share_of_text: float  # the same, with each word counted as often as it is used


@dataclass(frozen=True)
class AccuracyLost:
    unsanitised: Estimate
    sanitised: Estimate
    lost: Estimate
    chance: float  # always answering the commonest label


def words_lost(counts: csr_array, positions: Positions) -> WordsLost:
    """`counts` and `positions` are a vocabulary's matrix and positions."""
    uses = counts.sum(axis=0, dtype=np.float64)
    order = np.argsort(-uses, kind="stable")
    lost = ~first_to_a_position(placement(positions[order], int(positions.max(initial=0)) + 1))
    return WordsLost(
        words=lost.size,
        lost=int(lost.sum()),
        share=float(lost.sum() / max(lost.size, 1)),
        share_of_text=float(uses[order][lost].sum() / max(uses.sum(), 1)),
    )


def first_to_a_position(positions: csr_array) -> NDArray[np.bool_]:
    """Whether each word, in order, has a position that no earlier word has."""
    first = np.zeros(positions.shape[0], bool)
    _, entries = np.unique(positions.indices, return_index=True)
    first[np.searchsorted(positions.indptr, entries, "right") - 1] = True
    return first


def accuracy_lost(truth: Integers, unsanitised: Integers, sanitised: Integers) -> AccuracyLost:
    """Compare two models' predictions of the same held-out documents."""
    before, after = unsanitised == truth, sanitised == truth
    chance = float(np.bincount(truth, minlength=1).max() / max(truth.size, 1))
    lost = paired_differences(
        truth, unsanitised, sanitised, 2 + int(np.max([truth, unsanitised, sanitised], initial=0))
    )["accuracy"]
    return AccuracyLost(mean_rate(before), mean_rate(after), lost, chance)


def dense_features(
    columns: NDArray[np.float32], spec: Spec, training: Integers, test: Integers
) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """These rows of the dense columns, on the scale of tf-idf.

    An encoder's vectors have most of their length in common, so theirs are centred first.
    """
    centre, scale = np.zeros(spec.columns, np.float32), np.full(spec.columns, _LEXICON_SCALE, "f4")
    if spec.encoder is not None and len(training):
        span = spec.spans[encoder_block(spec.encoder)]
        seen = columns[training, span]
        centre[span], scale[span] = seen.mean(axis=0), 1 / (np.sqrt(seen.var(axis=0).sum()) or 1)
    return (columns[training] - centre) * scale, (columns[test] - centre) * scale


def learn_and_predict(
    training: csr_array,
    classes: Integers,
    test: csr_array,
    dense: tuple[NDArray[np.float32], NDArray[np.float32]] | None = None,
) -> Integers:
    """The baseline model: logistic regression on tf-idf, over words or over positions.

    `dense` adds columns to the training and the test rows.
    """
    from sklearn.feature_extraction.text import TfidfTransformer
    from threadpoolctl import threadpool_limits

    uses, labels = frequencies(training), np.unique(classes)
    columns = np.argsort(-uses, kind="stable")[: _MOST_WEIGHTS // max(labels.size, 1)]
    columns = np.sort(columns[uses[columns] > 0])
    if labels.size < 2 or not columns.size or not test.shape[0]:
        return np.full(test.shape[0], np.bincount(classes, minlength=1).argmax())
    tfidf = TfidfTransformer(sublinear_tf=True)
    rows = [tfidf.fit_transform(training[:, columns]), tfidf.transform(test[:, columns])]
    if dense is not None:
        rows = [
            hstack([words, csr_array(scores)], format="csr")
            for words, scores in zip(rows, dense, strict=True)
        ]
    with threadpool_limits(1):  # its vectors are too short to gain from threads
        c = 4 * min(_FULL_WEIGHT_ROWS / len(classes), 1)
        model = fit_logistic(rows[0], classes, c=c, max_iter=1000)
    return np.asarray(model.predict(rows[1]))


def fit_logistic(rows: csr_array, classes: Integers, *, c: float, **settings: object) -> Any:
    """Weighing every row by C equals setting it, which scikit-learn 1.10 warns against."""
    from sklearn.linear_model import LogisticRegression

    return LogisticRegression(**settings).fit(rows, classes, np.full(len(classes), c))


def learn_from_randomised(training: csr_array, classes: Integers, test: csr_array) -> Integers:
    """Naive Bayes over the positions whose counts stand clear of the decoys'.

    A model that fits each row mostly fits decoys, while these counts average them away.
    """
    sizes = np.bincount(classes)
    counts = np.stack([frequencies(training[classes == label]) for label in range(sizes.size)])
    totals = counts.sum(axis=0)
    decoys = np.median(totals) + 1
    clear = np.clip(1 - (decoys + 2 * np.sqrt(decoys)) / np.maximum(totals, 1), 0, 1)
    weights = clear * np.log(counts / (sizes[:, None] + 1) + _SMOOTHING / sizes.mean())
    # A word that nearly every document has says nothing, however its few sightings fell.
    weights *= (1 - frequencies(test) / max(test.shape[0], 1)) ** 4
    scores = presence(test) @ weights.T + np.log(sizes + 1e-9)
    return np.asarray(scores.argmax(axis=1))
