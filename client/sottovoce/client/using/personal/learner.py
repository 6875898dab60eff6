"""An owner's own logistic regression, with its penalties chosen by cross-validation.

The constants were chosen on training documents of uci, domains, scores, emotions, spanish and
chinese, for owners of 80 to 1,500. simulations/benchmarks/joining.py measures the result.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from sottovoce.client.sanitiser import Vectors
from sottovoce.client.using.personal.calibration import Calibration, calibrate
from sottovoce.client.using.personal.regression import Design, solve
from sottovoce.common.features.spec import Spec
from sottovoce.common.protocol.linear import Classes, Floats
from sottovoce.common.protocol.view import View

_FOLDS = 5
_ENOUGH_CHECKED = 4000  # documents; a large owner needs only its first folds
_FIRST_STRENGTH = 2.0  # scikit-learn's C
_WORTHWHILE = 0.002  # the share of the loss that a freer model must save
_CONSTANT = 0.3


@dataclass(frozen=True)
class Examples:
    """Labelled documents. Copies of a text divide one share, and a group stays in one fold."""

    vectors: Vectors
    classes: Classes
    shares: Floats
    groups: NDArray[np.uint64]
    spec: Spec
    class_count: int


@dataclass(frozen=True)
class Tuned:
    """Penalties, and the calibrated `scores` that they give the checked documents.

    `dense` is a factor on the dense columns: the less it is, the more is left to the words.
    """

    offsets: Floats
    strength: float
    dense: float
    calibration: Calibration
    scores: Floats


@dataclass(frozen=True)
class _Rows:
    """All the documents, as seen by a model that learns from those with a share."""

    design: Design
    shares: Floats
    scale: NDArray[np.float32]
    centre: NDArray[np.float32]


class Learner:
    """Each of the `checked` documents is scored by a model of the other folds."""

    def __init__(self, examples: Examples) -> None:
        self._used, vectors = _without_empty_positions(examples.vectors)
        self._examples = replace(examples, vectors=vectors)
        # In the order of the hash that picks a split, so the run's held-out documents come first.
        names, groups = np.unique(examples.groups, return_inverse=True)
        fold_of = groups * _FOLDS // len(names)
        count = 1 + (np.bincount(fold_of, minlength=_FOLDS).cumsum()[:-1] < _ENOUGH_CHECKED).sum()
        self.checked = np.flatnonzero(fold_of < count)
        self._fold_of = fold_of[self.checked]
        self._folds = [_rows(self._examples, fold_of != fold) for fold in range(count)]

    def tune(self, offsets: Floats, votes: Floats) -> Tuned:
        """Learn what the `offsets` on the scores get wrong. `votes` weigh the checked documents."""
        classes = self._examples.classes
        found = [np.zeros_like(offsets) for _ in self._folds]

        def attempt(strength: float, dense: float) -> Tuned:
            scores = offsets[self.checked]
            for fold, rows in enumerate(self._folds):
                design, own = rows.design.scaled(dense), self._fold_of == fold
                found[fold] = solve(design, classes, strength * rows.shares, offsets, found[fold])
                scores[own] += design.scores(found[fold])[self.checked[own]]
            calibration = calibrate(scores, classes[self.checked], votes)
            return Tuned(offsets, strength, dense, calibration, calibration.applied(scores))

        best = attempt(_FIRST_STRENGTH, 1.0)
        for factor in (1.0, 0.5):  # free every weight, then the words' alone
            for _ in range(3):
                freer = attempt(4 * best.strength, factor * best.dense)
                if freer.calibration.loss > (1 - _WORTHWHILE) * best.calibration.loss:
                    break
                best = freer
        return best

    @property
    def view(self) -> View:
        return View(len(self._used), _factors(self._examples.spec), self._used, self._whole.scale)

    def weights(self, tuned: Tuned) -> Floats:
        """The calibrated weights, for `view`, that all the documents give."""
        rows, kept, factors = self._whole, len(self._used), self.view.dense
        design, importance = rows.design.scaled(tuned.dense), tuned.strength * rows.shares
        start = np.zeros_like(tuned.offsets)
        found = solve(design, self._examples.classes, importance, tuned.offsets, start)
        weights = design.weights(found).astype(np.float64) * tuned.calibration.sharpness
        weights[kept:] *= tuned.dense
        shift = tuned.calibration.intercepts - rows.centre * factors[:-1] @ weights[kept:-1]
        weights[-1] += shift / factors[-1]
        return weights

    @cached_property
    def _whole(self) -> _Rows:
        return _rows(self._examples, np.ones(len(self._examples.classes), bool))


def _without_empty_positions(vectors: Vectors) -> tuple[NDArray[np.int32], Vectors]:
    matrix = vectors.matrix
    filled = np.zeros(matrix.shape[1], bool)
    filled[matrix.indices] = True
    used = np.flatnonzero(filled).astype(np.int32)
    places = np.zeros(len(filled), matrix.indices.dtype)
    places[used] = np.arange(len(used))
    parts = matrix.data.astype(np.float32, copy=False), places[matrix.indices], matrix.indptr
    return used, replace(vectors, matrix=sparse.csr_array(parts, shape=(len(vectors), len(used))))


def _rows(examples: Examples, learnt: NDArray[np.bool]) -> _Rows:
    """Positions are scaled by their rarity, and by how they lean to a class, as in NBSVM."""
    matrix, columns = examples.vectors.matrix, examples.vectors.columns
    shares = examples.shares * learnt
    documents = max(shares.sum(), 1)
    members = np.eye(examples.class_count)[examples.classes] * shares[:, None]
    sums = matrix.T @ members.astype(np.float32)
    totals, sizes = sums.sum(axis=1), np.maximum(sums.sum(axis=0), 1)
    leanings = np.log(sums * (sizes.mean() / sizes) + 1)
    scale = (2 * leanings.std(axis=1) + 0.6) * np.log(documents / np.maximum(totals, 0.5) + 2)
    scale = (scale * (totals > 0)).astype(np.float32)

    def filled(values: NDArray[np.float32]) -> sparse.csr_array:
        return sparse.csr_array((values, matrix.indices, matrix.indptr), shape=matrix.shape)

    values = matrix.data * scale[matrix.indices]
    lengths = np.sqrt(filled(values**2) @ np.ones_like(scale))
    values /= np.repeat(np.where(lengths > 0, lengths, 1), np.diff(matrix.indptr))
    centre = (shares / documents).astype(np.float32) @ columns
    dense = np.column_stack([columns - centre, np.ones(len(columns), np.float32)])
    return _Rows(Design(filled(values), dense * _factors(examples.spec)), shares, scale, centre)


def _factors(spec: Spec) -> NDArray[np.float32]:
    """A block of many columns has more to tell, and is given more room."""
    factors = np.full(spec.columns + 1, _CONSTANT, np.float32)
    for block, span in spec.spans.items():
        factors[span] = 0.16 * block.columns**0.4 / block.norm
    return factors
