"""A classifier's quality, from a confusion matrix that may be noisy."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sottovoce.common.linear import Classes, Floats
from sottovoce.common.records import Record

_DRAWS = 2000


class ClassQuality(Record, frozen=True):
    precision: float
    recall: float
    f1: float
    documents: int


class Quality(Record, frozen=True):
    """`confusion` has a row for each true class and a column for each predicted one.

    `noise` is the deviation of each count. The 95% `intervals` cover it and the sample's size.
    """

    accuracy: float
    macro_precision: float
    macro_recall: float
    macro_f1: float
    intervals: dict[str, tuple[float, float]]
    classes: dict[str, ClassQuality]
    confusion: list[list[int]]
    documents: int
    noise: float


def confusion_matrix(truth: Classes, predicted: Classes, classes: int) -> Classes:
    return np.bincount(truth * classes + predicted, minlength=classes**2).reshape(classes, classes)


def quality_of(confusion: ArrayLike, labels: tuple[str, ...], noise: float = 0.0) -> Quality:
    measured = np.asarray(confusion, dtype=np.float64).reshape(len(labels), len(labels))
    counts = np.rint(np.maximum(measured, 0))
    present = counts.sum(axis=0) + counts.sum(axis=1) > 0
    scores = {name: float(value) for name, value in _summary(counts, present).items()}

    # Plausible true matrices: undo the noise at random, then draw from the Dirichlet posterior.
    random = np.random.default_rng(0)
    denoised = np.maximum(measured + random.normal(0, noise, (_DRAWS, *measured.shape)), 0)
    prior = np.where(np.eye(len(labels)), 0.5, 0.5 / (len(labels) - 1)) / len(labels)
    intervals = {}
    for name, draws in _summary(random.gamma(denoised + prior), present).items():
        intervals[name] = _interval(draws, scores[name])

    rows = zip(labels, *_by_class(counts), counts.sum(axis=1), strict=True)
    return Quality(
        **scores,
        intervals=intervals,
        classes={
            label: ClassQuality(float(precision), float(recall), float(f1), int(documents))
            for label, precision, recall, f1, documents in rows
        },
        confusion=counts.astype(int).tolist(),
        documents=int(counts.sum()),
        noise=noise,
    )


class Difference(Record, frozen=True):
    value: float
    interval: tuple[float, float]


def paired_differences(
    truth: Classes, first: Classes, second: Classes, classes: int
) -> dict[str, Difference]:
    """Each score of the first predictions less that of the second, on the same documents.

    The 95% intervals are a Bayesian bootstrap that reweighs a document for both sides at once,
    so that what is hard for both adds no width.
    """
    cells, counts = np.unique((truth * classes + first) * classes + second, return_counts=True)
    # Half a document that each side alone gets right: agreement on a few proves little.
    right = np.unique(truth)
    wrong = (right + 1) % classes
    true, ones, others = np.unravel_index(cells, (classes,) * 3)
    true = np.concatenate([true, right, right])
    sides = np.concatenate([ones, right, wrong]), np.concatenate([others, wrong, right])
    observed = np.concatenate([counts, np.zeros(2 * len(right))])
    shape = np.where(observed > 0, observed, 0.5 / len(right))

    random = np.random.default_rng(0)
    matrices = np.empty((2, 1 + _DRAWS, classes**2))
    for draw in range(1 + _DRAWS):
        weights = random.gamma(shape) if draw else observed
        for side, predicted in enumerate(sides):
            matrices[side, draw] = np.bincount(true * classes + predicted, weights, classes**2)
    one, other = (
        _summary(stack, stack[0].sum(axis=0) + stack[0].sum(axis=1) > 0)
        for stack in matrices.reshape(2, -1, classes, classes)
    )
    gaps = {name: one[name] - other[name] for name in one}
    return {
        name: Difference(float(gap[0]), _interval(gap[1:], float(gap[0])))
        for name, gap in gaps.items()
    }


def _interval(draws: Floats, score: float) -> tuple[float, float]:
    low, high = np.sort(draws)[[_DRAWS // 40, -_DRAWS // 40]]
    return min(float(low), score), max(float(high), score)


def _by_class(counts: Floats) -> tuple[Floats, Floats, Floats]:
    right = np.diagonal(counts, axis1=-2, axis2=-1)
    true, predicted = counts.sum(axis=-1), counts.sum(axis=-2)
    return _ratio(right, predicted), _ratio(right, true), _ratio(2 * right, true + predicted)


def _summary(counts: Floats, present: NDArray[np.bool]) -> dict[str, Floats]:
    """Macro means leave out classes that neither occur nor are predicted."""
    precision, recall, f1 = (
        _ratio((score * present).sum(axis=-1), np.asarray(present.sum(), float))
        for score in _by_class(counts)
    )
    return {
        "accuracy": _ratio(np.trace(counts, axis1=-2, axis2=-1), counts.sum(axis=(-2, -1))),
        "macro_precision": precision,
        "macro_recall": recall,
        "macro_f1": f1,
    }


def _ratio(part: Floats, whole: Floats) -> Floats:
    return part / np.where(whole > 0, whole, 1)
