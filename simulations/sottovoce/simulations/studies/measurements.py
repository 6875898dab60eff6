"""A study's results: one row for each measured value. The page is drawn from these alone."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from statistics import fmean
from typing import Literal, Self

import polars as pl

from sottovoce.common.results.intervals import Estimate

Experiment = Literal["sweep", "epsilon", "owners"]
Training = Literal["private", "exact", "alone", "pooled"]


@dataclass(frozen=True)
class Measurement:
    """docs/paper.md defines the columns and the measures. What does not apply is None."""

    experiment: Experiment
    corpus: str | None = None
    classifier: str | None = None
    positions: int | None = None
    hashes: int | None = None
    training: Training | None = None
    epsilon: float | None = None
    owners: int | None = None
    owner: str | None = None
    measure: str = ""
    value: float = 0.0
    low: float | None = None
    high: float | None = None
    documents: int = 0

    def estimated(self, measure: str, found: Estimate) -> Self:
        row = self.measured(measure, found.value, found.trials)
        return replace(row, low=found.low, high=found.high)

    def measured(self, measure: str, value: float, documents: int) -> Self:
        return replace(self, measure=measure, value=float(value), documents=documents)


def select(rows: Iterable[Measurement], **wanted: object) -> list[Measurement]:
    return [row for row in rows if all(getattr(row, k) == v for k, v in wanted.items())]


def mean_of(rows: Iterable[Measurement], **wanted: object) -> Estimate:
    """The mean of the chosen rows. They share documents, so the interval does not narrow."""
    chosen = select(rows, **wanted)
    ends = [
        (row.value,) * 3 if row.low is None or row.high is None else (row.value, row.low, row.high)
        for row in chosen
    ]
    value, low, high = (fmean(column) for column in zip(*ends, strict=True))
    return Estimate(value, (low, high), chosen[0].documents)


def table_of(rows: Iterable[Measurement]) -> pl.DataFrame:
    types = {
        **dict.fromkeys(Measurement.__dataclass_fields__, pl.String),
        **dict.fromkeys(("positions", "hashes", "owners", "documents"), pl.Int64),
        **dict.fromkeys(("epsilon", "value", "low", "high"), pl.Float64),
    }
    return pl.DataFrame(map(asdict, rows), schema=types)
