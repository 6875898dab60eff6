"""The noisy dictionary: a word list's scores, corrected by one round of sums for each class.

A word's new score is its listed score times one factor, plus its position's weight. Owners add
the listed scores up themselves, so the coordinator finds both parts without seeing a word.
"""

import numpy as np

from sottovoce.common.protocol.view import View
from sottovoce.common.settings.federation import Federation
from sottovoce.server.training.counting.class_sums import (
    class_sums,
    fit_of,
    log_ratios,
    midpoint_intercepts,
)
from sottovoce.server.training.fit import Fit
from sottovoce.server.training.gradient.statistics import class_counts
from sottovoce.server.training.totals import Ask
from sottovoce.server.training.warm_start import WarmStart

# Factors on the sum of listed scores, the number of listed words and the constant, where each
# word is 1. The constant alone reaches the clip, so every row is shrunk to the same length.
_DENSE = np.array([0.3, 0.1, 0.5], np.float32)
_CLIP = 0.5
# The positions' weights already hold part of what the listed scores say.
_LISTED_WEIGHT = 0.5


def train_dictionary(ask: Ask, federation: Federation, start: WarmStart) -> Fit:
    # These sums count a document for less the more listed words it has. Calibration mends that
    # in the probabilities, but a balanced model needs the classes' true shares too.
    counts = class_counts(ask).values if federation.plan.balanced else None
    view = View(federation.spec.positions, _DENSE, normalise=False)
    sums = class_sums(ask, federation.plan, view, _CLIP, start)
    ratios, intercepts = log_ratios(sums)

    # Labels are arbitrary names. Which one the list's positive words point to, and how surely,
    # shows in the mean listed score of each class's words.
    scores, words = sums.columns
    words = np.maximum(words, max(sums.noise / float(_DENSE[1]), _CLIP))
    differences = scores / words - scores.sum() / words.sum()
    weights = np.vstack([_LISTED_WEIGHT * differences, np.zeros_like(differences)])
    intercepts += midpoint_intercepts(weights, sums)
    counts = sums.padded_counts if counts is None else counts
    return fit_of(ratios, weights, intercepts, counts, normalise=False)
