"""Finding the row that names the columns, below any title, or deciding that there is none."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

from sottovoce.client.reading import keywords
from sottovoce.client.reading.options import ReadOptions
from sottovoce.client.reading.table import require_shape, unique_names
from sottovoce.common.labels import normalise_label
from sottovoce.common.progress import log

SAMPLE_ROWS = 100
_TITLE_ROWS = 30

Rows = Sequence[Sequence[str]]


@dataclass(frozen=True)
class Layout:
    names: list[str]
    start: int
    """How many rows come before the first document."""


def find_layout(rows: Rows, name: str, options: ReadOptions) -> Layout:
    """Lay out a table of several columns from its first rows, whose cells are stripped."""
    require_shape(name, max(map(len, rows)))
    at = named_header(rows, options)
    if at is None:
        at = _unfamiliar_header(rows)
        if at is None:
            return Layout([f"column {number + 1}" for number in range(usual_width(rows))], 0)
        log.info("%s: row %d is read as the names of the columns", name, at + 1)
    names, below = list(rows[at]), [row for row in rows[at + 1 :] if any(row)]
    if below and all(
        len(row) == len(names) + 1 and row[0].isdecimal() and row[-1] for row in below
    ):
        names.insert(0, "")  # R's write.table gives its row numbers no heading
    # Qualtrics puts each question's wording, then its identifier, below the names.
    survey = any(cell.startswith('{"ImportId"') for row in rows[at + 2 : at + 3] for cell in row)
    return Layout(unique_names(names), at + (3 if survey else 1))


def usual_width(rows: Rows) -> int:
    widths = Counter(len(row) for row in rows if any(row))
    return max(widths, key=lambda width: (widths[width], width), default=1)


def named_header(rows: Rows, options: ReadOptions) -> int | None:
    """The row that best names a text and a label column, if any does."""
    given = {normalise_label(name) for name in options.columns if not name.isdecimal()}
    known = given | keywords.TEXT_NAMES | keywords.LABEL_NAMES | keywords.WEAK_LABEL_NAMES
    longest = 20 + max(map(len, known))
    top = [{normalise_label(cell[:longest]) for cell in row} - {""} for row in rows[:_TITLE_ROWS]]
    for at, cells in enumerate(top):
        if len(cells & known) > 1 and cells & (given | keywords.TEXT_NAMES):
            return at
    # One name is weak evidence: it may be a title, or a document that reads "review".
    found = None
    for at, cells in enumerate(top):
        if _is_data(rows[at], rows[at + 1 :]):
            break
        if cells & known and len(cells) > (1 if found is None else len(top[found])):
            found = at if at == 0 or at + 1 < len(rows) else found
    if found is None and len(rows[0]) == 2 and not rows[0][0] and top[0] & known:
        return 0  # pandas' index, which has no name, and one column
    return found


def _unfamiliar_header(rows: Rows) -> int | None:
    """The first full row, if it differs in kind from the columns below it."""
    filled = [sum(map(bool, row)) for row in rows]
    least = max(2, median([count for count in filled if count] or [0]) - 1)
    for at, row in enumerate(rows[:_TITLE_ROWS]):
        below = rows[at + 1 :]
        if at == 0 and [cell for cell in row if cell] == [*map(str, range(filled[0]))]:
            return at if filled[0] > 1 else None  # pandas numbers columns that have no names
        if _is_data(row, below):
            return None
        if filled[at] >= least:
            short = all(looks_like_name(cell) for cell in row)
            for cell, column in _columns(row, below):
                if normalise_label(cell) in keywords.MISSING:
                    continue
                if _mostly_figures(column):
                    return at
                if short and (2 * len(set(column)) <= len(column) or _has_sentiments(column)):
                    return at
                if short and heads_sentences(cell, column):
                    return at
            return None
    return None


def _is_data(row: Sequence[str], below: Rows) -> bool:
    """Whether any cell is of a kind with the column below it."""
    others = [other for other in below if other != row]
    return any(
        (keywords.is_figure(cell) and _mostly_figures(column))
        or (normalise_label(cell[:20]) in keywords.SENTIMENTS and _has_sentiments(column))
        or (cell in column and _repeats(column))
        for cell, column in _columns(row, others)
    )


def _repeats(column: Sequence[str]) -> bool:
    return len(set(column)) <= max(3, len(column) / 2)


def _columns(row: Sequence[str], below: Rows) -> list[tuple[str, list[str]]]:
    pairs = (
        (cell, [other[at] for other in below if len(other) == len(row) and other[at]])
        for at, cell in enumerate(row)
        if cell
    )
    return [(cell, column) for cell, column in pairs if column]


def _mostly_figures(column: Sequence[str]) -> bool:
    return sum(map(keywords.is_figure, column)) >= 0.8 * len(column)


def _has_sentiments(column: Sequence[str]) -> bool:
    return 2 * sum(cell.casefold() in keywords.SENTIMENTS for cell in column) >= len(column)


def looks_like_name(cell: str) -> bool:
    return cell.endswith("?") or (
        keywords.count_words(cell) <= 3 and not re.search("[.!。！]$", cell)
    )


def heads_sentences(cell: str, column: Sequence[str]) -> bool:
    """Whether a lone word or a question stands above a column of statements."""
    if not column or median(map(keywords.count_words, column)) < 3:
        return False
    if cell.endswith("?"):
        return not any(other.endswith("?") for other in column[:10])
    lone = keywords.count_words(cell) <= 2 and bool(re.fullmatch(r"[\w-]+", cell))
    return lone and min(map(keywords.count_words, column[:5])) > 1


def has_lone_header(cells: Sequence[str], name: str, options: ReadOptions, table: bool) -> bool:
    """Whether a single column starts with its name. Files saved as a `table` usually do."""
    first = cells[0]
    if options.text_column and normalise_label(options.text_column) == normalise_label(first):
        return True
    named = keywords.name_words(first)
    if not looks_like_name(first) or not named:
        return False
    known = keywords.TEXT_NAMES | keywords.LABEL_NAMES | {"prediction", "predicted"}
    if known.issuperset(named) or (" " not in first and len(named) > 1 and known & set(named)):
        return True
    if table and (named[-1] in known or heads_sentences(first, [c for c in cells[1:] if c])):
        log.info("%s: row 1 is read as the column's name; if not, give --separator none", name)
        return True
    return False
