"""Training under noise: start from naive Bayes, then take clipped gradient steps with momentum.

Every setting follows from public numbers or from totals that are already noised.
"""

import numpy as np

from sottovoce.common.features.spec import Spec
from sottovoce.common.protocol.linear import Floats, as_outputs, output_count
from sottovoce.common.protocol.request import Query
from sottovoce.common.protocol.view import View, dense_factors
from sottovoce.common.settings.federation import Federation
from sottovoce.server.training import constants as tuned
from sottovoce.server.training.statistics import (
    Statistics,
    class_statistics,
    contrast,
    has_pooled_sum,
    kept_count,
    log_ratios,
    row_length,
    top_indices,
    view_of,
)
from sottovoce.server.training.totals import Ask, BudgetSpent, Fit, Total, loss_of
from sottovoce.server.training.warm_start import WarmStart

_TINY = 1e-3  # keeps a scale above 0


def train_private(ask: Ask, federation: Federation, start: WarmStart, counts: Total) -> Fit:
    statistics = class_statistics(ask, federation.spec, start, counts, exact=False)
    view, bayes = _start(statistics, federation.spec)
    weights = bayes + start.earlier_steps(view, bayes.shape[1])
    loss = loss_of(federation.plan)
    outputs = weights.shape[1]
    signal = statistics.signal
    hinge = loss == "squared_hinge"
    to_scores = tuned.HINGE_SCORES if hinge else 1.0
    to_slopes = tuned.HINGE_SLOPES if hinge else 1.0
    # The less signal there is, the more a tight clip and short steps pay.
    clip = max(tuned.LEAST_CLIP, (signal / tuned.CLIP_SIGNAL) ** (1 / 3))
    clip *= min(outputs, 2) ** 0.5  # with an output for each class, an error shows in two
    clip = min(clip, tuned.MOST_CLIP) / to_slopes
    learning_rate = tuned.LEARNING_RATE * signal / (signal + tuned.HALF_RATE_SIGNAL)
    learning_rate *= start.step_factor
    learning_rate /= row_length(federation.spec, _dense_lengths(signal)[1]) ** tuned.RATE_POWER

    velocity = np.zeros_like(weights)
    for left in range(tuned.STEPS, 0, -1):
        ahead = ((weights + tuned.MOMENTUM * velocity) * to_scores).astype(np.float32).ravel()
        try:
            total = ask(Query("gradient", "train", clip, ahead, loss), view, share=1 / left)
        except BudgetSpent:
            break
        gradient = total.values.reshape(-1, outputs)
        if outputs > 1 and not hinge:
            gradient = gradient - gradient.mean(axis=1, keepdims=True)  # only noise lies that way
        step = to_slopes * learning_rate / np.sqrt(statistics.documents * total.noise / clip)
        velocity = tuned.MOMENTUM * velocity - step * gradient
        weights += velocity
        if outputs > 1:  # most of a position's weights are then noise alone
            threshold = tuned.L1_PENALTY * start.penalty_factor * step * total.noise
            weights[: view.kept] -= np.clip(weights[: view.kept], -threshold, threshold)
    start.keep_steps(view, weights - bayes)
    return Fit(view, (weights * to_scores).astype(np.float32).ravel(), statistics.counts)


def _start(statistics: Statistics, spec: Spec) -> tuple[View, Floats]:
    """Keep the positions that stand highest above the noise, and weigh them as naive Bayes does."""
    classes = len(statistics.counts)
    signal = statistics.signal
    noise = statistics.noise
    positive = np.maximum(statistics.sums, 0)
    totals = statistics.totals[statistics.positions]
    strength = np.einsum("ij,ij->i", positive, positive)
    if has_pooled_sum(spec, classes):  # its noise is its own, so it is more evidence
        strength += totals**2
    kept = top_indices(strength, kept_count(spec, classes, signal))
    totals = np.maximum(totals[kept], noise)
    ratios = log_ratios(positive[kept] / (classes * statistics.shares) + noise)
    idf = np.log1p(tuned.IDF_KNEE * statistics.documents / totals)
    scale = idf
    if spec.weighting != "tfidf":
        scale = idf * (contrast(ratios) + _TINY) ** tuned.CONTRAST_POWER
    columns, unit = _dense_lengths(signal)
    view = view_of(statistics, spec, kept, scale, dense_factors(spec, columns, columns / 2, unit))

    weights = np.zeros((view.width, output_count(classes)))
    usual = np.sqrt(np.average(scale**2, weights=totals))
    weights[: view.kept] = as_outputs(ratios) / scale[:, None] * usual
    return view, weights * min(1, (signal / tuned.START_SIGNAL) ** 0.5)


def _dense_lengths(signal: float) -> tuple[float, float]:
    """Beside the positions' 1: the length of a block's columns, and of a block of unit length.

    With little signal, dense columns are all that can be learnt well, so they get more of the row.
    """
    columns = np.clip(
        np.cbrt(tuned.COLUMNS_SIGNAL / signal), tuned.LEAST_COLUMNS, tuned.MOST_COLUMNS
    )
    unit = np.clip(np.cbrt(tuned.UNIT_SIGNAL / signal), tuned.LEAST_UNIT, tuned.MOST_UNIT)
    return float(columns), float(unit)
