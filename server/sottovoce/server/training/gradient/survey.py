"""What logistic regression and the SVM learn before their first step, in two rounds."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sottovoce.common.features.spec import Spec
from sottovoce.common.protocol.linear import Floats
from sottovoce.common.protocol.request import Query
from sottovoce.common.protocol.view import View, dense_factors
from sottovoce.server.training.totals import Ask

_COUNTS_SHARE = 0.01
_SUMS_SHARE = 0.27
_MANY_SUMS_SHARE = 0.42  # more than two classes divide each position's signal further
_EXACT_CLIP = 128.0  # longer than the row of any but a freak document


@dataclass(frozen=True)
class Survey:
    """Documents in each class, and each class's sum at each position, with that sum's noise."""

    counts: Floats
    sums: Floats
    noise: float

    @property
    def documents(self) -> float:
        return float(self.counts.sum())

    @property
    def signal(self) -> float:
        """Documents for each unit of noise: about 7,000 for 25,000 documents at ε = 3."""
        return self.documents / self.noise

    @property
    def shares(self) -> Floats:
        return self.counts / self.documents


def class_counts(ask: Ask) -> Floats:
    total = ask(Query("counts"), share=_COUNTS_SHARE)
    return np.maximum(total.values, max(total.noise, 1))


def survey(ask: Ask, spec: Spec, *, exact: bool) -> Survey:
    """Under noise, rows have unit length, which uses all the room that the bound leaves."""
    counts = class_counts(ask)
    view = View(
        spec.positions,
        np.zeros(spec.columns + 1, np.float32),
        normalise=not exact,
        binary=spec.weighting == "tfidf",
    )
    share = _SUMS_SHARE if len(counts) == 2 else _MANY_SUMS_SHARE
    total = ask(Query("sums", clip=_EXACT_CLIP if exact else 1.0), view, share=share)
    sums = total.values.reshape(view.width, -1)[: view.kept]
    return Survey(counts, sums, total.noise)


def centred_logs(rates: Floats) -> Floats:
    """How each position leans to each class."""
    logs: Floats = np.log(rates)
    logs -= logs.mean(axis=1, keepdims=True)
    return logs


def contrast(leanings: Floats) -> Floats:
    """How far a position tells the classes apart: with two, the size of their log ratio."""
    spread: Floats = 2 * np.sqrt((leanings**2).mean(axis=1))
    return spread


def highest(values: Floats, count: int) -> NDArray[np.intp]:
    """The places of the `count` highest values, in order of place."""
    if count >= len(values):
        return np.arange(len(values))
    return np.sort(np.argpartition(values, -count)[-count:])


def view_of(kept: NDArray[np.intp], scale: Floats, dense: float, spec: Spec) -> View:
    factors = dense_factors(spec, dense, dense)
    return View(len(kept), factors, kept.astype(np.int32), scale.astype(np.float32))
