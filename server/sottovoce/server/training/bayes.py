"""Naive Bayes, from one round of sums for each class."""

import numpy as np

from sottovoce.common.federation import Federation
from sottovoce.common.spec import Spec
from sottovoce.common.view import View
from sottovoce.server.totals import Ask
from sottovoce.server.training.class_sums import (
    class_sums,
    fit_of,
    log_ratios,
    midpoint_intercepts,
)
from sottovoce.server.training.fit import Fit

# No document's counts reach this length, and on a power of two's grid whole numbers stay whole.
_NO_CLIP = 2.0**28

# Under noise: how much of a row's length the lexicon columns and the constant may take.
_COLUMNS_LENGTH = 0.3
_CONSTANT = 0.15
# A row of unit length counts as this many independent words.
_WORDS = 3.0
# The variance assumed for a lexicon column, times their number, since they say much the same.
_COLUMN_VARIANCE = 0.05


def train_bayes(ask: Ask, federation: Federation) -> Fit:
    return (_exact if federation.plan.exact else _private)(ask, federation.spec)


def _exact(ask: Ask, spec: Spec) -> Fit:
    """Multinomial naive Bayes with add-one smoothing. Lexicon columns are not counts, so get 0."""
    dense = np.array([0] * spec.columns + [1], np.float32)
    sums = class_sums(ask, View(spec.positions, dense, normalise=False), _NO_CLIP)
    smoothed = sums.positions + 1
    return fit_of(
        np.log(smoothed / smoothed.mean(axis=0)),
        np.zeros_like(sums.columns),
        np.log(sums.shares),
        normalise=False,
    )


def _private(ask: Ask, spec: Spec) -> Fit:
    """Rows have unit length, so that every document uses all the room that the bound gives it."""
    columns = max(spec.columns, 1)
    dense = np.array([_COLUMNS_LENGTH / columns**0.5] * spec.columns + [_CONSTANT], np.float32)
    sums = class_sums(ask, View(spec.positions, dense), float(np.sqrt(1 + dense @ dense)))
    ratios, intercepts = log_ratios(sums)

    # Each lexicon column is a Gaussian whose mean depends on the class.
    means = sums.columns / sums.counts
    weights = (means - (means @ sums.shares)[:, None]) / (_COLUMN_VARIANCE * columns)
    intercepts = _WORDS * intercepts + midpoint_intercepts(weights, sums) + np.log(sums.shares)
    return fit_of(_WORDS * ratios, weights, intercepts, normalise=True)
