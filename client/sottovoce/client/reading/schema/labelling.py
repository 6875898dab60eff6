"""From cells to labels: one spelling, the label map, and scores cut at thresholds."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from sottovoce.client.reading import keywords
from sottovoce.client.reading.options import ReadOptions
from sottovoce.common.errors import SottovoceError
from sottovoce.common.labels import normalise_label
from sottovoce.common.limits import MAX_CLASSES, MAX_LABEL_LENGTH
from sottovoce.common.progress import log

_SCORE = r"^([+-]?[0-9]+(?:[.,][0-9]+)?) ?(?:stars?|(?:/|out of) ?[0-9]+(?: stars)?)?$"
_FEW_VALUES = 11  # half stars from 0 to 5 can still be classes


@dataclass(frozen=True)
class Labelling:
    labels: pl.Series
    """Null where a row has none."""
    rule: str | None = None
    """How scores became labels, in words."""


def make_labels(
    columns: Sequence[pl.Series], rows: NDArray[np.int64], name: str, options: ReadOptions
) -> Labelling:
    """Label each row from one column of labels or scores, or from two of opposed scores."""
    renames = dict(options.label_map or {})
    cells = [_spelled(column, renames, rows, name) for column in columns]
    thresholds = options.thresholds
    if len(cells) == 1 and not thresholds and not _are_signed_scores(cells[0], name):
        _require_few(cells[0], name)
        return Labelling(cells[0])
    scores = _scores(cells[0], rows, name)
    subject = keywords.quoted(columns[0].name)
    if len(cells) == 2:
        # SentiStrength writes negativity as -1 to -5, and its human coders as 1 to 5.
        scores = scores - _scores(cells[1], rows, name).abs()
        subject += f" minus {keywords.quoted(columns[1].name)}"
    labelling = _cut(scores, thresholds or (0, 0), subject)
    if not thresholds:
        log.info("%s: %s; change this with --thresholds", name, labelling.rule)
    return Labelling(_spelled(labelling.labels, renames, rows, name), labelling.rule)


def _spelled(
    cells: pl.Series, renames: dict[str, str], rows: NDArray[np.int64], name: str
) -> pl.Series:
    distinct = cells.drop_nulls().unique()
    if (distinct.str.strip_chars().str.len_chars() > MAX_LABEL_LENGTH).any():
        row = rows[(cells.str.strip_chars().str.len_chars() > MAX_LABEL_LENGTH).arg_true()[0]]
        raise SottovoceError(
            f"{name}, row {row}: the label is longer than the limit of {MAX_LABEL_LENGTH} "
            "characters; correct the row, or choose another column with --label-column"
        )
    spellings = [_renamed(normalise_label(cell), renames) for cell in distinct.to_list()]
    if not spellings:
        return cells
    return cells.replace_strict(distinct, pl.Series(spellings, dtype=pl.String), default=None)


def _renamed(label: str, renames: dict[str, str]) -> str | None:
    if label in renames:
        return renames[label] or None
    # Database consoles and Markdown rule a line below the header.
    return None if label in keywords.MISSING or re.fullmatch(":?-{3,}:?", label) else label


def _numbers(cells: pl.Series) -> pl.Series:
    return cells.str.extract(_SCORE).str.replace(",", ".", literal=True).cast(pl.Float64)


def _are_signed_scores(cells: pl.Series, name: str) -> bool:
    """Whether labels are measurements about zero. Other measurements have no safe default."""
    distinct = cells.drop_nulls().unique()
    numbers = _numbers(distinct).drop_nulls().to_numpy()
    fractional = bool((numbers % 1).any())
    if 2 * len(numbers) <= len(distinct) or not (fractional or len(numbers) > MAX_CLASSES):
        return False
    low, high = numbers.min(), numbers.max()
    if low < 0:
        return True
    if len(numbers) <= _FEW_VALUES:
        return False
    raise SottovoceError(
        f"{name}: column {keywords.quoted(cells.name)} holds scores from {low:g} to {high:g}, not "
        f"classes; say where negative turns positive, as in --thresholds {(low + high) / 2:.2g}, "
        "or choose another column with --label-column"
    )


def _scores(cells: pl.Series, rows: NDArray[np.int64], name: str) -> pl.Series:
    scores = _numbers(cells)
    wrong = (scores.is_null() & cells.is_not_null()).arg_true()
    if len(wrong):
        raise SottovoceError(
            f"{name}, row {rows[wrong[0]]}: {keywords.quoted(cells[wrong[0]])} in column "
            f"{keywords.quoted(cells.name)} is not a score; "
            "correct it, or give it one with --label-map"
        )
    return scores


def _cut(scores: pl.Series, thresholds: Sequence[float], subject: str) -> Labelling:
    low, high = thresholds[0], thresholds[-1]
    middle = "neutral" if len(thresholds) == 2 else None
    # Rounding keeps 0.3 minus 0.1 from falling short of 0.2.
    score = pl.lit(scores).round(12)
    labels = pl.select(
        pl.when(score < low)
        .then(pl.lit("negative"))
        .when(score > high)
        .then(pl.lit("positive"))
        .when(score.is_not_null())
        .then(pl.lit(middle, pl.String))
    )
    rule = f"{subject} is negative below {low:g}, positive above {high:g}"
    rule += f" and otherwise {middle or 'left out'}"
    return Labelling(labels.to_series(), rule)


def _require_few(labels: pl.Series, name: str) -> None:
    if (count := labels.drop_nulls().n_unique()) > MAX_CLASSES:
        raise SottovoceError(
            f"{name}: column {keywords.quoted(labels.name)} has {count:,} different labels, and "
            f"the limit is {MAX_CLASSES}; choose another column with --label-column"
        )
