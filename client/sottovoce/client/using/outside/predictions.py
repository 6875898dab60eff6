"""Reading predictions that were made elsewhere, as classes for a corpus's documents."""

import os
from collections.abc import Mapping, Set
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from sottovoce.client.reading import Corpus, ReadOptions, Source, keywords
from sottovoce.client.reading.classes import by_polarity, class_indices, polarities
from sottovoce.client.reading.columns import find_column
from sottovoce.client.reading.corpus import read_numbered
from sottovoce.client.reading.sources import is_file
from sottovoce.client.using.outside.alignment import ORDER, rows_by_key, rows_by_order, shared_keys
from sottovoce.common.errors import SottovoceError
from sottovoce.common.labels import normalise_label
from sottovoce.common.limits import MAX_CLASSES
from sottovoce.common.output.display import listed
from sottovoce.common.output.progress import log
from sottovoce.common.protocol.linear import Classes

LEFT_OUT = -1

_MISSING = -2
_PREDICTION_NAMES = {"prediction", "predictions", "predicted", "pred", "preds"}


@dataclass(frozen=True)
class Predictions:
    """A file of predictions, and how to read it where that is not plain.

    `label_map` renames its labels, and an empty name leaves those documents out. `match_by` is
    a column of texts or ids, or "order". `partial` accepts a file that lacks some documents.
    """

    source: Source
    column: str | None = None
    label_map: Mapping[str, str] | None = None
    match_by: str | None = None
    partial: bool = False
    encoding: str | None = None

    @property
    def name(self) -> str:
        source = self.source
        return os.fspath(source) if isinstance(source, str | os.PathLike) else "the predictions"


@dataclass(frozen=True)
class Matched:
    """A class for each document, or LEFT_OUT; how rows were matched, and how labels were read."""

    classes: Classes
    matched_by: str | None = None
    renamed: dict[str, str] = field(default_factory=dict)


def own_cells(source: Source, corpus: Corpus, options: ReadOptions) -> pl.DataFrame:
    """Every column of the corpus's rows, or none if its source cannot be read a second time."""
    if not (hasattr(source, "columns") or isinstance(source, list) or is_file(source)):
        return pl.DataFrame()
    part = read_numbered(source, options, labelled=True)
    return part.filter(np.isin(part.rows, corpus.rows)).cells


def match(
    given: Predictions, corpus: Corpus, own: pl.DataFrame, labels: tuple[str, ...]
) -> Matched:
    name = given.name
    table = read_numbered(given.source, ReadOptions(encoding=given.encoding)).cells
    if table.width > 1:
        table = table.filter(pl.any_horizontal(pl.all().str.strip_chars() != ""))
    else:
        table = _lone_column(table.to_series(), {*labels, *_chosen(given)}).to_frame()
    keys = shared_keys(corpus, own, table, name, given.match_by)
    column = _prediction_column(given, table, keys.columns, own)
    cells = table[column].fill_null("")
    answers = cells.replace({cell: normalise_label(cell) for cell in cells.unique()})
    if keys.ours:
        rows, how = rows_by_key(keys, answers)
    else:
        vouched = given.match_by == ORDER
        rows, how = rows_by_order(corpus, own, table, name, vouched=vouched), ORDER

    answers = answers.gather(np.maximum(rows, 0)).scatter(np.flatnonzero(rows < 0), "")
    renamed = _translation(set(answers.unique()), given, column, labels)
    numbers = {old: labels.index(new) if new else LEFT_OUT for old, new in renamed.items()}
    classes = answers.replace_strict(numbers, default=_MISSING, return_dtype=pl.Int64).to_numpy()
    missing = corpus.rows[classes == _MISSING].tolist()
    if (missing and not given.partial) or classes.max() < 0:
        raise SottovoceError(
            f"{name}, matched by {how}, has no single prediction for "
            f"{len(missing) or len(corpus):,} of the {len(corpus):,} documents in {corpus.source} "
            f"(row {listed(missing or corpus.rows.tolist(), 5)}). Add them, or compare on "
            "the others alone with --partial. If the texts were altered, give --match-by an id "
            "column, or --match-by order"
        )
    if given.column is None and ((classes == class_indices(corpus, labels)) | (classes < 0)).all():
        flawless = f"{name}: column {keywords.quoted(column)} equals the true labels"
        if len(_label_columns(table, keys.columns)) > 1 and not _names(column, _PREDICTION_NAMES):
            raise SottovoceError(f"{flawless}; name the predicted ones with --prediction-column")
        log.warning("%s; is it a copy of them?", flawless)
    changed = {old: new for old, new in sorted(renamed.items()) if old != new}
    return Matched(np.maximum(classes, LEFT_OUT), how, changed)


def _prediction_column(
    given: Predictions, table: pl.DataFrame, keys: list[str], own: pl.DataFrame
) -> str:
    if given.column is not None:
        return find_column(table, given.column, given.name, "--prediction-column")
    columns = _label_columns(table, keys)
    # A service often hands the input back with its answers beside it, true labels and all.
    columns = [name for name in columns if name not in own.columns] or columns
    for names in (_PREDICTION_NAMES, keywords.LABEL_NAMES):
        columns = [name for name in columns if _names(name, names)] or columns
    if len(columns) != 1:
        raise SottovoceError(
            f"{given.name}: say with --prediction-column which holds the predicted labels: "
            + listed(map(keywords.quoted, table.columns))
        )
    return columns[0]


def _label_columns(table: pl.DataFrame, keys: list[str]) -> list[str]:
    columns = [name for name in table.columns if name not in keys]
    return [name for name in columns if len(columns) == 1 or _holds_labels(table[name])]


def _names(column: str, names: Set[str]) -> bool:
    return not names.isdisjoint(keywords.name_words(column))


def _holds_labels(column: pl.Series) -> bool:
    numbers = column.cast(pl.Float64, strict=False).drop_nulls()
    described = _names(column.name, keywords.OTHER_NAMES)
    return not (described or column.n_unique() > 2 * MAX_CLASSES or (numbers % 1 > 0).any())


def _lone_column(cells: pl.Series, labels: set[str]) -> pl.Series:
    """A column's values. The reader expects texts, so it can mistake where labels begin."""
    if (cells == cells.name).any():
        return pl.concat([pl.Series(cells.name, [cells.name]), cells])
    first = normalise_label(cells[0] or "")
    known = first in labels | keywords.SENTIMENTS | keywords.MISSING or keywords.is_figure(first)
    unnamed = cells.name == "text" and len(cells) > 1
    if unnamed and not known and (cells == cells[0]).sum() == 1:
        return cells[1:].alias(cells[0])
    return cells


def _chosen(given: Predictions) -> Mapping[str, str]:
    return ReadOptions(label_map=given.label_map).label_map or {}


def _translation(
    found: set[str], given: Predictions, column: str, labels: tuple[str, ...]
) -> dict[str, str]:
    """The model's label for each one found, or "" to leave it out. Blank answers get none."""
    chosen = _chosen(given)
    renamed = {label: chosen[label] for label in found if label in chosen}
    rest = found - renamed.keys() - (keywords.MISSING - set(labels))
    ours, signs = by_polarity(labels), polarities(rest)
    # Numbers mean something only as a whole set: beside -1, a 0 is neutral and not negative.
    numbered = any(map(keywords.is_figure, signs))
    if rest <= set(labels) or (numbered and set(signs.values()) != ours.keys()):
        signs = {}
    for label in rest:
        renamed[label] = ours.get(signs[label], label) if label in signs else label
    if unknown := sorted({new for new in renamed.values() if new and new not in labels}):
        raise SottovoceError(
            f"{given.name}: column {keywords.quoted(column)} has "
            f"{listed(map(keywords.quoted, unknown), 5)}, and the labels are "
            f"{listed(map(keywords.quoted, labels))}. Rename each with --prediction-map "
            "OLD=NEW (OLD= leaves its documents out on both sides), or choose another column "
            "with --prediction-column"
        )
    return renamed
