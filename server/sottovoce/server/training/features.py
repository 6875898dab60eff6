"""Choosing and scaling positions from the first two totals."""

from dataclasses import dataclass

import numpy as np

from sottovoce.common.federation import Federation
from sottovoce.common.linear import Floats
from sottovoce.common.request import Query
from sottovoce.common.view import View
from sottovoce.server.totals import Ask


@dataclass(frozen=True)
class Survey:
    """Documents in each class, and each class's sum at each position, with that sum's noise."""

    counts: Floats
    sums: Floats
    noise: float


def survey(ask: Ask, federation: Federation) -> Survey:
    spec, exact = federation.spec, federation.plan.exact
    counts = np.maximum(ask(Query("counts"), share=0.01).values, 1)
    view = View(spec.positions, np.zeros(spec.columns + 1, np.float32))
    total = ask(Query("sums"), view, share=0.25)
    del exact
    return Survey(counts, total.values.reshape(view.width, -1)[: view.kept], total.noise)


def informative_view(found: Survey, federation: Federation) -> View:
    overall = found.sums.sum(axis=1)
    kept = np.flatnonzero(overall > 3 * found.noise * len(found.counts) ** 0.5 + 0.1)
    rates = (np.maximum(found.sums[kept], 0) + found.noise + 0.1) / found.counts
    contrast = np.log(rates.max(axis=1) / rates.min(axis=1))
    rarity = np.log1p(found.counts.sum() / 10 / overall[kept])
    dense = np.full(federation.spec.columns + 1, 0.3, np.float32)
    scale = (rarity * np.sqrt(contrast)).astype(np.float32)
    return View(len(kept), dense, kept.astype(np.int32), scale)
