"""Training without noise: quasi-Newton steps to the model that pooling would give."""

import numpy as np

from sottovoce.common.federation import Federation
from sottovoce.common.linear import Floats, output_count
from sottovoce.common.request import Query
from sottovoce.server.totals import Ask
from sottovoce.server.training.features import informative_view, survey
from sottovoce.server.training.fit import Fit, loss_of
from sottovoce.server.training.lbfgs import minimise


def train_exact(ask: Ask, federation: Federation) -> Fit:
    found = survey(ask, federation)
    view = informative_view(found, federation)
    penalty = 0.1

    def objective(weights: Floats) -> tuple[float, Floats]:
        query = Query(
            "objective", "train", 32, weights.astype(np.float32), loss_of(federation.plan)
        )
        total = ask(query, view).values
        return total[-1] + penalty / 2 * weights @ weights, total[:-1] + penalty * weights

    start = np.zeros(view.width * output_count(len(found.counts)))
    weights = minimise(objective, start, start + 4 / found.counts.sum(), evaluations=15)
    return Fit(view, weights.astype(np.float32))
