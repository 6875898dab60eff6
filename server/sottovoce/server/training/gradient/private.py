"""Training under noise: start from naive Bayes, then take clipped gradient steps with momentum.

Every setting follows from public numbers or from totals that are already noised.
"""

from dataclasses import dataclass

import numpy as np

from sottovoce.common.features.spec import Spec
from sottovoce.common.protocol.linear import Floats, as_outputs, output_count
from sottovoce.common.protocol.request import Query
from sottovoce.common.protocol.view import View
from sottovoce.common.settings.federation import Federation
from sottovoce.server.training.fit import Fit, loss_of
from sottovoce.server.training.gradient.survey import (
    Survey,
    centred_logs,
    contrast,
    highest,
    survey,
    view_of,
)
from sottovoce.server.training.totals import Ask, BudgetSpent

_STEPS = 20
_AVERAGED = 4
_MOMENTUM = 0.9
_DAMPING = 0.8
# With many classes, most of a position's weights are noise alone. Each step draws them towards 0
# by this many deviations of its noise (an L1 penalty). Chosen on the training documents of
# emotions, goemotions, semeval2017 and spanish.
_SPARSITY = 1.5


@dataclass(frozen=True)
class _Start:
    """`common` is the unit direction that all rows share. Both arrays have the view's width."""

    view: View
    weights: Floats
    common: Floats


def train_private(ask: Ask, federation: Federation) -> Fit:
    found = survey(ask, federation.spec, exact=False)
    start = _start(found, federation.spec)
    loss, outputs = loss_of(federation.plan), start.weights.shape[1]
    # At a third of the scores and a quarter of the slope, the hinge takes logistic's step sizes.
    to_scores, to_slopes = (1 / 3, 1 / 4) if loss == "squared_hinge" else (1.0, 1.0)
    # The less signal there is, the more a tight clip and short steps pay.
    clip = float(np.clip(0.2 * (found.signal / 1700) ** 0.35, 0.2, 0.45))
    clip = (clip if outputs == 1 else 1.4 * min(clip, 0.25)) / to_slopes
    pace = 4 * found.signal / (found.signal + 200)

    iterates, velocity = [start.weights], np.zeros_like(start.weights)
    for left in range(_STEPS, 0, -1):
        ahead = ((iterates[-1] + _MOMENTUM * velocity) * to_scores).astype(np.float32).ravel()
        query = Query("gradient", "train", clip, ahead, loss)
        try:
            total = ask(query, start.view, share=1 / left)
        except BudgetSpent:
            break
        gradient = total.values.reshape(-1, outputs) * to_slopes
        # The loss curves far more along the common direction, which would limit the step.
        gradient -= _DAMPING * start.common * (start.common.T @ gradient)
        if outputs > 1 and loss == "logistic":
            gradient -= gradient.mean(axis=1, keepdims=True)  # only noise lies that way
        step = pace / np.sqrt(found.documents * total.noise / clip)
        velocity = _MOMENTUM * velocity - step * gradient
        iterates.append(iterates[-1] + velocity)
        if outputs > 1:
            hashed, pull = (
                iterates[-1][: start.view.kept],
                _SPARSITY * step * total.noise * to_slopes,
            )
            hashed -= np.clip(hashed, -pull, pull)
    weights = np.mean(iterates[-_AVERAGED:], axis=0) * to_scores
    return Fit(start.view, weights.astype(np.float32).ravel(), found.shares)


def _start(found: Survey, spec: Spec) -> _Start:
    """Keep the positions that stand highest above the noise, and weigh them as naive Bayes does."""
    classes, documents = len(found.counts), found.documents
    positive = np.maximum(found.sums, 0)
    fewest, lexicon = (4000, 2.5) if classes == 2 else (16_000, 1.5)
    count = min(int(np.clip(2.2 * found.signal, fewest, 35_000)), spec.positions)
    kept = highest(np.einsum("ij,ij->i", positive, positive), count)
    totals = np.maximum(found.sums[kept].sum(axis=1), found.noise)
    leanings = centred_logs(positive[kept] * (documents / classes / found.counts) + found.noise)
    scale = np.log1p(0.2 * documents / totals)  # the inverse document frequency, near enough
    if spec.weighting != "tfidf":
        scale *= (contrast(leanings) + 0.05) ** 0.25
    # With little signal, the lexicon's few columns are all that can be learnt well.
    view = view_of(kept, scale, float(np.clip(lexicon * found.signal ** (-1 / 3), 0.2, 0.6)), spec)

    common = np.zeros((view.width, 1))
    common[:count, 0] = np.maximum(totals - 3 * found.noise * classes**0.5, 0) * scale
    common /= np.linalg.norm(common) + 1e-9
    weights = np.zeros((view.width, output_count(classes)))
    ratios = as_outputs(leanings)
    weights[:count] = ratios / scale[:, None] * np.sqrt(np.average(scale**2, weights=totals))
    weights *= min(1, (found.signal / 6000) ** 0.5)
    return _Start(view, weights - common * (common.T @ weights), common)
