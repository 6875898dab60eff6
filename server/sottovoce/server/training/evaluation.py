"""Measuring a model on the held-out splits, through the same secure sums."""

import numpy as np

from sottovoce.common.federation import Federation
from sottovoce.common.linear import SHARPNESSES
from sottovoce.common.metrics import Quality, quality_of
from sottovoce.common.plan import Plan, Split
from sottovoce.common.request import Query
from sottovoce.server.totals import Ask
from sottovoce.server.training.fit import Fit


def calibrate(ask: Ask, fit: Fit, plan: Plan) -> float:
    """The factor on the scores at which mean confidence equals accuracy, on validation data."""
    if plan.validation == 0:
        return 1.0
    query = Query("calibration", "validation", len(SHARPNESSES) ** 0.5, fit.weights)
    total = ask(query, fit.view, share=0.5)
    # Overconfidence rises with the factor, so sorting only undoes noise. The extra error stands
    # for one wrong prediction, without which a flawless small sample would claim certainty.
    excess = np.sort(total.values) + 0.5 + total.noise / 2
    return float(np.exp(np.interp(0, excess, np.log(SHARPNESSES))))


def evaluate(ask: Ask, fit: Fit, federation: Federation, split: Split) -> Quality | None:
    if getattr(federation.plan, split) == 0:
        return None
    # Some budget is kept back, to repeat the round if an owner drops out.
    total = ask(Query("confusion", split, weights=fit.weights), fit.view, share=0.8)
    return quality_of(total.values, federation.labels, total.noise)
