"""Measuring a model on the held-out splits, through the same secure sums."""

import math

import numpy as np

from sottovoce.common.protocol.request import Kind, Query
from sottovoce.common.results.metrics import Quality, quality_of
from sottovoce.common.results.model import Model
from sottovoce.common.settings.federation import Federation
from sottovoce.common.settings.plan import Plan, Split
from sottovoce.server.training.fit import Fit, last_share
from sottovoce.server.training.held_out.noisy_quality import finest_kind, noisy_quality
from sottovoce.server.training.totals import Ask, Total

_PILOT = 0.3
_COMPARISON = 0.1  # of the split's budget, for each of two models


def evaluate(ask: Ask, fit: Fit, federation: Federation, split: Split) -> Quality | None:
    """Under noise, the sum of K² cells errs K times as much as one does. So with more than two
    classes, a tally of right and wrong comes first, and shows how much detail is worth asking for.
    """
    plan, labels = federation.plan, federation.labels
    if getattr(plan, split) == 0:
        return None

    def count(kind: Kind, share: float) -> tuple[Kind, Total]:
        return kind, ask(Query(kind, split, weights=fit.weights), fit.view, share=share)

    if plan.exact:
        return quality_of(count("confusion", 1)[1].values.round(6), labels)
    if len(labels) == 2:
        return noisy_quality([count("confusion", last_share(plan))], labels)
    _, tally = pilot = count("tally", _PILOT)
    noise = tally.noise * (_PILOT / (1 - _PILOT) / last_share(plan)) ** 0.5
    kind = finest_kind(float(tally.values.sum()), len(labels), noise)
    return noisy_quality([pilot, count(kind, last_share(plan))], labels)


def does_worse(ask: Ask, model: Model, rival: Model, plan: Plan) -> bool:
    """Whether `model` has the higher Brier score on the same documents, beyond the noise.

    Accuracy would miss most damage: a model that learnt from partly swapped labels often names
    the same classes, but has been calibrated to doubt them.
    """
    split: Split = "validation" if plan.validation else "test"

    def score(one: Model, share: float) -> Total:
        weights = one.weights * np.float32(one.sharpness)
        return ask(Query("brier", split, weights=weights), one.view, share=share)

    ours, theirs = score(model, _COMPARISON), score(rival, _COMPARISON / (1 - _COMPARISON))
    return bool(ours.values[0] - theirs.values[0] > math.hypot(ours.noise, theirs.noise))
