"""What logistic regression and the SVM learn before their first step, in two rounds."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sottovoce.common.features.spec import Spec
from sottovoce.common.protocol.linear import Floats
from sottovoce.common.protocol.request import Query
from sottovoce.common.protocol.view import View
from sottovoce.server.training.gradient import constants as tuned
from sottovoce.server.training.totals import Ask

_EXACT_CLIP = 128.0  # longer than the row of any but a freak document


@dataclass(frozen=True)
class Statistics:
    """Documents in each class, and each class's sum at each position, with that sum's noise."""

    counts: Floats
    sums: Floats
    noise: float

    @property
    def documents(self) -> float:
        return float(self.counts.sum())

    @property
    def signal(self) -> float:
        return self.documents / self.noise

    @property
    def shares(self) -> Floats:
        return self.counts / self.documents


def class_counts(ask: Ask) -> Floats:
    total = ask(Query("counts"), share=tuned.COUNTS_SHARE)
    return np.maximum(total.values, max(total.noise, 1))


def class_statistics(ask: Ask, spec: Spec, *, exact: bool) -> Statistics:
    """Under noise, rows have unit length, which uses all the room that the bound leaves."""
    counts = class_counts(ask)
    view = View(
        spec.positions,
        np.zeros(spec.columns + 1, np.float32),
        normalise=not exact,
        binary=spec.weighting == "tfidf",
    )
    total = ask(Query("sums", clip=_EXACT_CLIP if exact else 1.0), view, share=tuned.SUMS_SHARE)
    return Statistics(counts, total.values.reshape(view.width, -1)[: view.kept], total.noise)


def log_ratios(rates: Floats) -> Floats:
    """Each position's rate in each class over its geometric mean, as naive Bayes weighs it."""
    logs: Floats = np.log(rates)
    logs -= logs.mean(axis=1, keepdims=True)
    return logs


def contrast(ratios: Floats) -> Floats:
    """How far a position tells the classes apart: with two, the log of one rate over the other."""
    spread: Floats = 2 * np.sqrt((ratios**2).mean(axis=1))
    return spread


def top_indices(values: Floats, count: int) -> NDArray[np.intp]:
    """The indices of the `count` highest values, ascending."""
    if count >= len(values):
        return np.arange(len(values))
    return np.sort(np.argpartition(values, -count)[-count:])


def view_of(kept: NDArray[np.intp], scale: Floats, dense: NDArray[np.float32]) -> View:
    return View(len(kept), dense, kept.astype(np.int32), scale.astype(np.float32))
