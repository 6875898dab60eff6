"""Naive Bayes, from one round of sums for each class."""

import numpy as np

from sottovoce.common.federation import Federation
from sottovoce.common.plan import Plan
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

# Lengths that no document reaches. They are powers of two, so the grid rounds nothing: counts
# are whole numbers, and other weightings are small multiples of a sixteenth.
_LONGEST_COUNTS = 2.0**28
_LONGEST_WEIGHTS = 2.0**16

# Under noise: how much of a row's length the lexicon columns and the constant may take.
_COLUMNS_LENGTH = 0.3
_CONSTANT = 0.15
# A row of unit length counts as this many independent words.
_WORDS = 3.0
# The variance assumed for each lexicon column. They are well above the real ones, since the
# columns repeat each other and the words; most of all the two balances.
_COLUMN_VARIANCES = np.array([3.0, 0.2, 0.2, 3.0, 0.2])


def train_bayes(ask: Ask, federation: Federation) -> Fit:
    return (_exact if federation.plan.exact else _private)(ask, federation.plan, federation.spec)


def _exact(ask: Ask, plan: Plan, spec: Spec) -> Fit:
    """Multinomial naive Bayes with add-one smoothing. Lexicon columns are not counts, so get 0."""
    dense = np.array([0] * spec.columns + [1], np.float32)
    clip = _LONGEST_COUNTS if spec.weighting == "counts" else _LONGEST_WEIGHTS
    sums = class_sums(ask, plan, View(spec.positions, dense, normalise=False), clip)
    smoothed = sums.positions + 1
    return fit_of(
        np.log(smoothed / smoothed.mean(axis=0)),
        np.zeros_like(sums.columns),
        np.zeros_like(sums.shares),
        sums.shares,
        normalise=False,
    )


def _private(ask: Ask, plan: Plan, spec: Spec) -> Fit:
    """Rows have unit length, so that every document uses all the room that the bound gives it."""
    columns = max(spec.columns, 1)
    dense = np.array([_COLUMNS_LENGTH / columns**0.5] * spec.columns + [_CONSTANT], np.float32)
    sums = class_sums(ask, plan, View(spec.positions, dense), float(np.sqrt(1 + dense @ dense)))
    ratios, intercepts = log_ratios(sums)

    # Each lexicon column is a Gaussian whose mean depends on the class.
    means = sums.columns / sums.counts
    weights = (means - (means @ sums.shares)[:, None]) / _COLUMN_VARIANCES[: spec.columns, None]
    intercepts = _WORDS * intercepts + midpoint_intercepts(weights, sums)
    return fit_of(_WORDS * ratios, weights, intercepts, sums.shares, normalise=True)
