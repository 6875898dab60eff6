"""Telling what separates a text file's columns, or that its lines are whole documents."""

import re
from itertools import pairwise

import polars as pl

from sottovoce.client.reading import keywords
from sottovoce.client.reading.options import ReadOptions
from sottovoce.client.reading.parsers.quoting import split_rows
from sottovoce.client.reading.schema.header import SAMPLE_ROWS, Rows, named_header, usual_width
from sottovoce.common import limits

# In order of preference: prose often holds commas, and seldom tabs.
SEPARATORS = {"\t": "tab", ";": "semicolon", "|": "bar", ",": "comma"}


def parse_cells(rows: bytes, separator: str, width: int) -> pl.DataFrame:
    """The first `width` cells of each row."""
    # Polars takes the width from the first line, so one is supplied.
    return pl.read_csv(
        (separator * (width - 1) + "\n").encode() + rows,
        has_header=False,
        separator=separator,
        infer_schema=False,
        truncate_ragged_lines=True,
    ).slice(1)


def sample_rows(head: bytes, separator: str) -> Rows:
    """The first rows of a block, as lists of stripped cells."""
    start = b"".join(line + b"\n" for line in head.split(b"\n", 3 * SAMPLE_ROWS)[:-1])
    data, ends = split_rows(start, separator, strict=False, final=True)
    rows = [data[low:high] for low, high in pairwise([0, *ends[:SAMPLE_ROWS]])]
    widths = [re.sub(rb'"[^"]*"', b"", row).count(separator.encode()) + 1 for row in rows]
    cells = parse_cells(b"".join(rows), separator, min(max(*widths, 2), limits.MAX_COLUMNS + 1))
    padded = zip(cells.iter_rows(), widths, strict=True)
    return [[(cell or "").strip() for cell in row[:width]] for row, width in padded]


def find_separator(head: bytes, options: ReadOptions, *, table: bool, csv: bool) -> str | None:
    """The mark that best divides the first rows, or None for a single column."""
    merits = {
        mark: _merit(sample_rows(head, mark), mark, options, table or (csv and _tight(head, mark)))
        for mark in SEPARATORS
        if ord(mark) in head
    }
    return max(merits, key=merits.__getitem__) if any(merits.values()) else None


def _merit(rows: Rows, separator: str, options: ReadOptions, table: bool) -> float:
    """Zero unless the rows make a table; more if they agree in width or have a known header."""
    header = named_header(rows, options)
    body = [row for row in rows[header or 0 :] if any(row)]
    width = usual_width(body) if header is None else len(rows[header])
    if width < 2:
        return 0
    whole = [row for row in body if len(row) == width]
    agreement = len(whole) / len(body)
    if header is not None:
        tidy = header == 0 and keywords.TEXT_NAMES & {cell.casefold() for cell in rows[0]}
        return 1 + agreement if table or agreement > 0.8 or (tidy and width == 2) else 0
    if table or separator == "\t":
        return agreement if agreement > 0.5 else 0
    # Sentences can have a comma each. A table also has a column of numbers or of labels.
    columns = zip(*(whole[1:] if len(whole) > 2 else whole), strict=True)
    return agreement if agreement > 0.8 and any(map(keywords.are_codes, columns)) else 0


def _tight(head: bytes, mark: str) -> bool:
    """Whether the mark stands anywhere outside quotations with no space after it, unlike prose."""
    unquoted, gap = re.sub(rb'"[^"]*+"', b'"', head[: 2**16]), re.escape(mark).encode()
    return bool(re.search(rb"\D%b\S|\d%b[^\d\s]" % (gap, gap), unquoted))
