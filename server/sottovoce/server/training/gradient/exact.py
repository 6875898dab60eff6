"""Training without noise: quasi-Newton steps to the model that pooling would give.

It minimises the sum of losses plus |weights|² / 2C, intercept included.
"""

from dataclasses import dataclass

import numpy as np

from sottovoce.common.features.spec import Spec
from sottovoce.common.protocol.linear import Floats, Loss, output_count
from sottovoce.common.protocol.request import Query
from sottovoce.common.protocol.view import View
from sottovoce.common.settings.federation import Federation
from sottovoce.server.training.fit import Fit, loss_of
from sottovoce.server.training.gradient.lbfgs import Preconditioner, Vector, minimise
from sottovoce.server.training.gradient.survey import (
    Survey,
    centred_logs,
    contrast,
    highest,
    survey,
    view_of,
)
from sottovoce.server.training.totals import Ask

_ONE_DOCUMENT = 1.03  # off the round figures that sums often equal
# Longer than any document's gradient near the optimum. No more, since it coarsens the grid.
_CLIPS = {"logistic": 2.0, "squared_hinge": 16.0}


@dataclass(frozen=True)
class Problem:
    """The rows, scikit-learn's C, each kept position's sum, and how nearly to solve it."""

    view: View
    c: float
    totals: Floats
    tolerance: float


def problem_for(found: Survey, spec: Spec, loss: Loss) -> Problem:
    totals = found.sums @ np.ones(len(found.counts))
    # Where most positions are taken, each also holds about one unrelated rare term.
    one_document = _ONE_DOCUMENT + np.mean(totals > 0.1)
    kept = np.flatnonzero(totals > one_document)
    sums, totals = found.sums[kept], totals[kept]
    if spec.weighting == "tfidf":
        scale = 1 + np.log((1 + found.documents) / (1 + totals))
    else:
        sizes = np.maximum(sums.sum(axis=0), 1)
        leanings = centred_logs(sums * (sizes.mean() / sizes) + one_document)
        scale = (contrast(leanings) + 0.25) * np.log(found.documents / totals + 2)
    # Rows have unit length, so the features of long documents are small and need larger weights.
    # Dense columns of the same size keep the problem well conditioned.
    length = float(totals.sum()) / found.documents
    c = 0.06 * max(length, 50) / (16 if loss == "squared_hinge" else 1)
    # The fewer the documents, the more the lexicon is worth beside their words.
    dense = max(0.3, 24 / found.documents**0.5) / max(length, 10) ** 0.5
    # Enough for about 998 predictions in 1,000 to be the optimum's. Few positions come from
    # short texts or few, whose scores lie closer to the boundary, and their rounds are cheap.
    tolerance = 3e-5 * min(max(len(kept) / 1e6, 0.03), 1) / output_count(len(found.counts))
    # The weakest positions add nothing to accuracy, and would be most of every reply.
    best = highest(totals * scale**2, max(2**17, int(5 * found.documents)))
    return Problem(view_of(kept[best], scale[best], dense, spec), c, totals[best], tolerance)


def train_exact(ask: Ask, federation: Federation) -> Fit:
    found, loss = survey(ask, federation.spec, exact=True), loss_of(federation.plan)
    problem = problem_for(found, federation.spec, loss)

    def gradient_at(weights: Vector) -> Vector:
        query = Query("gradient", "train", _CLIPS[loss], weights, loss)
        total = ask(query, problem.view).values.astype(np.float32)
        return total + weights / problem.c

    size = problem.view.width * output_count(len(found.counts))
    precondition = _preconditioner(problem, found, loss)
    weights = minimise(gradient_at, size, precondition, tolerance=problem.tolerance)
    return Fit(problem.view, weights, found.shares)


def _preconditioner(problem: Problem, found: Survey, loss: Loss) -> Preconditioner:
    """The inverse of a guess at the Hessian: a diagonal, plus the mean row times itself."""
    view, documents = problem.view, found.documents
    assert view.scale is not None
    bend = 0.3 * documents * (2 if loss == "squared_hinge" else 1 / max(len(found.counts), 4))
    dense = float(view.dense[-1])
    energy = problem.totals * view.scale**2
    whole, columns = max(energy.sum(), 1e-9), np.zeros(len(view.dense) - 1)
    variances = np.concatenate([energy / whole, columns + 0.3 * dense**2, [0]]) + 6 / documents
    mean = np.concatenate(
        [problem.totals * view.scale / (documents * whole) ** 0.5, columns, [dense]]
    )

    inverse = 1 / (1 / problem.c + bend * variances)
    correction = inverse * mean / np.sqrt(1 / bend + (inverse * mean) @ mean)  # Sherman–Morrison
    diagonal, rank_one = (part.astype(np.float32)[:, None] for part in (inverse, correction))

    def precondition(flat: Vector) -> Vector:
        gradient = flat.reshape(view.width, -1)
        result: Vector = diagonal * gradient - rank_one * (rank_one.T @ gradient)
        return result.ravel()

    return precondition
