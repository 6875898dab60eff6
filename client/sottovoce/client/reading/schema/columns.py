"""Choosing the text and label columns: by option, then by name, then by what they hold."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from statistics import fmean

import polars as pl

from sottovoce.client.reading import keywords
from sottovoce.client.reading.options import ReadOptions
from sottovoce.client.reading.table import as_text
from sottovoce.common.display import listed
from sottovoce.common.errors import SottovoceError
from sottovoce.common.labels import normalise_label
from sottovoce.common.limits import MAX_CLASSES
from sottovoce.common.progress import log

_SAMPLE_CELLS = 200
_PREDICTED = ("prediction", "confidence")
_PREDICTED_TOO = re.compile(r"(new_)*(p_|prediction$|confidence$)")


@dataclass(frozen=True, eq=False)
class Column:
    """A column, judged from a sample of its cells."""

    cells: pl.Series
    number: int

    @property
    def name(self) -> str:
        return self.cells.name

    def __str__(self) -> str:
        shown, place = keywords.quoted(self.name), f"column {self.number}"
        return shown if shown == repr(self.name) and self.name not in ("", place) else place

    @cached_property
    def sample(self) -> list[str]:
        spread = self.cells.gather_every(max(1, len(self.cells) // _SAMPLE_CELLS))
        return [(cell or "").strip()[:200] for cell in as_text(spread).to_list()]

    @cached_property
    def values(self) -> list[str]:
        return [cell for cell in map(normalise_label, self.sample) if cell not in keywords.MISSING]

    @cached_property
    def length(self) -> float:
        """Mean words to a cell, or zero for numbers, dates and codes."""
        cells = [cell for cell in self.sample if cell]
        if 2 * sum(4 * len(re.findall(r"\d", cell)) >= len(cell) for cell in cells) > len(cells):
            return 0
        return fmean(map(keywords.count_words, cells)) if cells else 0

    @cached_property
    def sentiments(self) -> bool:
        return 2 * sum(value in keywords.SENTIMENTS for value in self.values) > len(self.values)

    @cached_property
    def figures(self) -> bool:
        return 2 * sum(map(keywords.is_figure, self.values)) > len(self.values)

    @cached_property
    def repeats(self) -> bool:
        """Whether it holds a few short values, as labels do."""
        distinct = len(set(self.values))
        return 0 < distinct <= min(MAX_CLASSES, 0.7 * len(self.values)) and self.length <= 3

    def is_named(self, names: frozenset[str]) -> bool:
        own = keywords.name_words(self.name.rpartition(".")[2])
        return len(own) == 1 and own[0] in names and not self.describes

    def mentions(self, names: frozenset[str]) -> bool:
        return not names.isdisjoint(keywords.name_words(self.name)) and not self.describes

    @cached_property
    def describes(self) -> bool:
        """Whether its name says that it holds an identifier, a date, a title or the like."""
        return not keywords.OTHER_NAMES.isdisjoint(keywords.name_words(self.name)[-1:])


def find_column(cells: pl.DataFrame, wanted: str, name: str, option: str) -> str:
    """The column that an option gives by name or number."""
    if wanted in cells.columns:
        return wanted
    for key in (normalise_label, keywords.name_words):
        matches = [column for column in cells.columns if key(column) == key(wanted)]
        if len(matches) == 1 and key(wanted):
            return matches[0]
    if wanted.isdecimal() and len(wanted) < 9 and 1 <= int(wanted) <= cells.width:
        return cells.columns[int(wanted) - 1]
    raise SottovoceError(
        f"{name} has no column {wanted!r}; give {option} one of {listed(_columns(cells), 20)}"
    )


def choose_text(cells: pl.DataFrame, name: str, options: ReadOptions) -> str:
    if options.text_column:
        return find_column(cells, options.text_column, name, "--text-column")
    if cells.width == 1:
        return cells.columns[0]
    free = _free_columns(cells, name, options)
    found = [column for column in free if column.is_named(frozenset({"text"}))]
    if found:
        return _the_one(found, free, name, "text", "--text-column").name
    named = [c for c in free if c.mentions(keywords.TEXT_NAMES) and c.length and not c.sentiments]
    found = [c for c in named if c.is_named(keywords.TEXT_NAMES) or c.length > 2]
    if not found:
        wordy = [c for c in free if c.length and not c.mentions(keywords.LABEL_NAMES)]
        wordy = [c for c in wordy if not c.sentiments]
        wordy = [c for c in wordy if not c.describes] or [c for c in wordy if c.length > 2]
        found = [c for c in wordy if not c.repeats] or wordy
    if len(found) > 1:
        # Names and places run to a word or two.
        found = [column for column in found if column.length > 2.2] or found
    return _the_one(found, free, name, "text", "--text-column").name


def choose_labels(cells: pl.DataFrame, name: str, options: ReadOptions, text: str) -> list[str]:
    """The label column, or a positivity and a negativity column."""
    if options.score_columns:
        return [find_column(cells, one, name, "--score-columns") for one in options.score_columns]
    if options.label_column:
        return [find_column(cells, options.label_column, name, "--label-column")]
    free = [column for column in _free_columns(cells, name, options) if column.name != text]
    free = _without_predictions(free, name)
    if options.thresholds:
        free = [column for column in free if not column.length] or free
    found = [column for column in free if column.is_named(keywords.LABEL_NAMES)]
    found = [column for column in found if column.values] or found
    if not found:
        named = [
            column for column in free if column.mentions(keywords.LABEL_NAMES) and column.values
        ]
        found = [column for column in named if not column.figures or column.repeats] or named
    found = found or [column for column in free if column.sentiments]
    if not found and (pair := _score_pair(free)):
        return pair
    found = found or [c for c in free if c.mentions(keywords.WEAK_LABEL_NAMES) and c.values]
    if found:
        return [_the_one(_without_copies(found), free, name, "label", "--label-column").name]
    found = [column for column in free if column.name and column.values and not column.describes]
    if len(found) > 1:
        found = [column for column in found if column.repeats]
        found = [c for c in found if c.figures or len(set(c.values)) > 1] or found
    chosen = _the_one(found, free, name, "label", "--label-column")
    if cells.width > 2:
        log.info("%s: labels are taken from %s; if not, give --label-column", name, chosen)
    return [chosen.name]


def _columns(cells: pl.DataFrame) -> list[Column]:
    return [Column(column, number) for number, column in enumerate(cells, 1)]


def _free_columns(cells: pl.DataFrame, name: str, options: ReadOptions) -> list[Column]:
    given = {
        "--label-column": options.label_column,
        "--owner-column": options.owner_column,
        "--author-column": options.author_column,
    }
    taken = {find_column(cells, one, name, option) for option, one in given.items() if one}
    return [column for column in _columns(cells) if column.name not in taken]


def _without_predictions(columns: list[Column], name: str) -> list[Column]:
    """Without what `predict` adds, against which a model would always be right."""
    names = [column.name for column in columns]
    start = next((n for n, pair in enumerate(pairwise(names)) if pair == _PREDICTED), None)
    if start is None:
        return columns
    rest = [column for column in columns[start + 2 :] if not _PREDICTED_TOO.match(column.name)]
    if not (start or rest):
        raise SottovoceError(
            f"{name} holds predictions and no label column; to take them as true labels, "
            "give --label-column prediction"
        )
    return columns[:start] + rest


def _score_pair(columns: Sequence[Column]) -> list[str]:
    sides = [
        [column.name for column in columns if column.mentions(names) and column.figures]
        for names in (
            frozenset({"pos", "positive", "positivity"}),
            frozenset({"neg", "negative", "negativity"}),
        )
    ]
    return [*sides[0], *sides[1]] if all(len(side) == 1 for side in sides) else []


def _without_copies(columns: list[Column]) -> list[Column]:
    """Of a column of codes and a column of their names (label and label_text), keep the first."""
    if len(columns) == 2 and columns[0].figures != columns[1].figures:
        pairs = set(zip(columns[0].sample, columns[1].sample, strict=True))
        if len(pairs) == len(set(columns[0].sample)) == len(set(columns[1].sample)):
            return columns[:1]
    return columns


def _the_one(found: list[Column], every: list[Column], name: str, role: str, option: str) -> Column:
    if len(found) == 1:
        return found[0]
    if found:
        raise SottovoceError(
            f"{name}: the {role} could be in any of {listed(found)}; choose with {option}"
        )
    if not every:
        remedy = (
            "Give each owner's file, frame or list of pairs as an argument of its own"
            if name in ("the list", "the data frame")
            else "If it has both, give --separator"
        )
        raise SottovoceError(
            f"{name} has no {role} column; each row needs a text and a label. {remedy}"
        )
    raise SottovoceError(
        f"{name} has no evident {role} column among {listed(every, 20)}; name it with {option}"
    )
