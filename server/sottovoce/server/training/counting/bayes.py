"""Naive Bayes, from one round of sums for each class."""

import numpy as np

from sottovoce.common.features.spec import Spec
from sottovoce.common.protocol.view import View, dense_factors
from sottovoce.common.settings.federation import Federation
from sottovoce.common.settings.plan import Plan
from sottovoce.server.training.counting.class_sums import (
    class_sums,
    fit_of,
    log_ratios,
    midpoint_intercepts,
)
from sottovoce.server.training.fit import Fit
from sottovoce.server.training.totals import Ask
from sottovoce.server.training.warm_start import WarmStart

# Lengths that no document reaches. They are powers of two, so the grid rounds nothing: counts
# are whole numbers, and other weightings are small multiples of a sixteenth.
_LONGEST_COUNTS = 2.0**28
_LONGEST_WEIGHTS = 2.0**16

# Under noise: how much of a row's length the dense columns and the constant may take.
_COLUMNS_LENGTH = 0.3
_CONSTANT = 0.15
# A row of unit length counts as this many independent words.
_WORDS = 3.0


def train_bayes(ask: Ask, federation: Federation, start: WarmStart) -> Fit:
    plan = federation.plan
    return (_exact if plan.exact else _private)(ask, plan, federation.spec, start)


def _exact(ask: Ask, plan: Plan, spec: Spec, start: WarmStart) -> Fit:
    """Multinomial naive Bayes with add-one smoothing. Dense columns are not counts, so get 0."""
    dense = np.array([0] * spec.columns + [1], np.float32)
    clip = _LONGEST_COUNTS if spec.weighting == "counts" else _LONGEST_WEIGHTS
    sums = class_sums(ask, plan, View(spec.positions, dense, normalise=False), clip, start)
    smoothed = sums.positions + 1
    return fit_of(
        np.log(smoothed / smoothed.mean(axis=0)),
        np.zeros_like(sums.columns),
        np.zeros_like(sums.shares),
        sums.counts,
        normalise=False,
    )


def _private(ask: Ask, plan: Plan, spec: Spec, start: WarmStart) -> Fit:
    """Rows have unit length, so that every document uses all the room that the bound gives it."""
    dense = dense_factors(spec, _COLUMNS_LENGTH / max(spec.columns, 1) ** 0.5, _CONSTANT)
    clip = float(np.sqrt(1 + dense @ dense))
    sums = class_sums(ask, plan, View(spec.positions, dense), clip, start)
    ratios, intercepts = log_ratios(sums)

    # Each dense column is a Gaussian whose mean depends on the class.
    means = sums.columns / sums.counts
    variances = np.array([variance for block in spec.blocks for variance in block.variances])
    weights = (means - (means @ sums.shares)[:, None]) / variances[:, None]
    intercepts = _WORDS * intercepts + midpoint_intercepts(weights, sums)
    return fit_of(_WORDS * ratios, weights, intercepts, sums.padded_counts, normalise=True)
