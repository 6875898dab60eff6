"""Telling what separates a text file's columns, or that its lines are whole documents."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice, pairwise

from sottovoce.client.reading import keywords
from sottovoce.client.reading.options import ReadOptions
from sottovoce.client.reading.parsers.quoting import (
    OpenQuotation,
    Records,
    literal_records,
    split_records,
)
from sottovoce.client.reading.schema.header import SAMPLE_ROWS, Rows, named_header, usual_width
from sottovoce.common import limits

# In order of preference: prose often holds commas, and seldom tabs.
SEPARATORS = {"\t": "tab", ";": "semicolon", "|": "bar", ",": "comma"}
NO_SEPARATOR = "\x1f"
_SAMPLE_LINES = 3 * SAMPLE_ROWS


@dataclass(frozen=True)
class Dialect:
    separator: str
    sample: Rows


def find_dialect(
    head: bytes, options: ReadOptions, *, expect_table: bool, csv: bool
) -> Dialect | None:
    """The separator that best divides the first rows, or None for a single column."""
    lines = re.match(rb"(?:[^\n]*+\n){0,%d}" % _SAMPLE_LINES, head)
    start = lines[0] if lines else head
    if options.separator:
        return Dialect(options.separator, sample_rows(start, options.separator))
    dialects = [
        Dialect(mark, sample_rows(start, mark)) for mark in SEPARATORS if ord(mark) in start
    ]
    merits = [
        _merit(dialect, options, expect_table or (csv and not _is_prose(start, dialect.separator)))
        for dialect in dialects
    ]
    return dialects[merits.index(max(merits))] if any(merits) else None


def sample_rows(block: bytes, separator: str) -> Rows:
    """The first rows of a block, as lists of stripped cells."""
    try:
        records = split_records(block, separator, plain=is_plain(separator), final=False)
    except OpenQuotation as error:
        # The full reading will report it, if this is indeed the separator.
        lines = block.splitlines(keepends=True)[: error.line]
        records = literal_records(b"".join(lines) if len(lines) > 1 else block)
    if not len(records.ends):
        records = literal_records(block)
    spans = islice(pairwise([0, *records.ends]), SAMPLE_ROWS)
    return [_cells(records, start, end, separator) for start, end in spans]


def is_plain(separator: str) -> bool:
    return separator in ("\t", NO_SEPARATOR)


def _cells(records: Records, start: int, end: int, separator: str) -> list[str]:
    row = records.data[start : end - 1].decode()
    cells: Iterable[str] = row.split(separator, limits.MAX_COLUMNS)
    if records.quoted and '"' in row:
        gap = re.escape(separator)
        found = re.finditer(rf'(?:"((?:[^"]++|"")*+)"\r?|([^{gap}]*+)){gap}', row + separator)
        cells = (cell[2] or (cell[1] or "").replace('""', '"') for cell in found)
    return [cell.strip() for cell in islice(cells, limits.MAX_COLUMNS + 1)]


def _merit(dialect: Dialect, options: ReadOptions, expect_table: bool) -> float:
    """Zero unless the rows make a table; more if they agree in width or have a known header."""
    rows = dialect.sample
    if max(map(len, rows)) > limits.MAX_COLUMNS:
        return float(expect_table)
    header = named_header(rows, options)
    body = [row for row in rows[header or 0 :] if any(row)]
    width = usual_width(body) if header is None else len(rows[header])
    if width < 2:
        return 0
    agreement = sum(len(row) == width for row in body) / len(body)
    if header is not None:
        tidy = header == 0 and keywords.TEXT_NAMES & {cell.casefold() for cell in rows[0]}
        return 1 + agreement if expect_table or agreement > 0.8 or (tidy and width == 2) else 0
    if expect_table or dialect.separator == "\t":
        return agreement if agreement > 0.5 else 0
    columns = zip(*(row for row in body if len(row) == width), strict=True)
    # Sentences can have a comma each. A table also has a column of numbers or of labels.
    return agreement if agreement > 0.8 and any(map(_is_coded, columns)) else 0


def _is_prose(block: bytes, separator: str) -> bool:
    """Whether a space follows the mark wherever it stands between words outside quotations."""
    unquoted = re.sub(rb'"[^"]*+"', b'"', block)
    return not re.search(rb"\D%b\S|\d%b[^\d\s]" % ((re.escape(separator).encode(),) * 2), unquoted)


def _is_coded(column: tuple[str, ...]) -> bool:
    if len(column) < 2:
        return False
    values = column[1:] if len(column) > 2 else column
    if all(map(keywords.is_figure, values)):
        return True
    return all(value.casefold() in keywords.SENTIMENTS for value in values) or (
        len(values) >= 5 * len(set(values)) and all(" " not in value for value in values)
    )
