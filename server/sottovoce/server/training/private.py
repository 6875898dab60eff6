"""Training under noise: clipped gradient steps with momentum."""

import numpy as np

from sottovoce.common.federation import Federation
from sottovoce.common.linear import output_count
from sottovoce.common.request import Query
from sottovoce.server.totals import Ask, BudgetSpent
from sottovoce.server.training.features import informative_view, survey
from sottovoce.server.training.fit import Fit, loss_of

_STEPS = 25


def train_private(ask: Ask, federation: Federation) -> Fit:
    found = survey(ask, federation)
    view = informative_view(found, federation)
    weights = np.zeros(view.width * output_count(len(found.counts)))
    velocity, history = np.zeros_like(weights), [weights]
    for left in range(_STEPS, 0, -1):
        query = Query(
            "gradient", "train", 0.5, weights.astype(np.float32), loss_of(federation.plan)
        )
        try:
            gradient = ask(query, view, share=1 / left).values
        except BudgetSpent:
            break
        velocity = 0.85 * velocity - 20 * gradient / found.counts.sum()
        weights = weights + velocity
        history.append(weights)
    return Fit(view, np.mean(history[-5:], axis=0).astype(np.float32))
