"""Text files with a document to a row: CSV and its kin, plain lines, and fastText's format."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, pairwise

import numpy as np
import polars as pl

from sottovoce.client.reading.options import ReadOptions
from sottovoce.client.reading.parsers.decoding import long_row, whole_lines
from sottovoce.client.reading.parsers.dialect import (
    NO_SEPARATOR,
    SEPARATORS,
    find_dialect,
    is_plain,
    sample_rows,
)
from sottovoce.client.reading.parsers.quoting import OpenQuotation, Records, last_end, split_records
from sottovoce.client.reading.schema.header import Layout, find_layout, has_lone_header
from sottovoce.client.reading.table import Part, Table, is_blank, numbered
from sottovoce.common import limits
from sottovoce.common.display import counted, listed
from sottovoce.common.errors import SottovoceError

_PART_CELLS = 2**20
_FASTTEXT_LABEL = r"(?:^|\s)__label__(\S*)"


def read_delimited(
    blocks: Iterator[bytes], name: str, options: ReadOptions, *, labelled: bool, csv: bool
) -> Table:
    """Read a text file. `csv` says that its name promises a table."""
    lines = whole_lines(blocks, name)
    _, head = next(lines)
    if hint := re.match(rb'"?sep=([\t -~])"?\r?\n', head):
        # Excel obeys this line, and does not count it as a row.
        options, head = replace(options, separator=hint[1].decode()), head[hint.end() :] or b"\n"
    lines = chain([(1, head)], lines)
    if options.separator == "":
        return Table("lines", _plain_lines(lines))
    if not options.separator and re.match(rb"\s*(?:[^\n,;]*\s)?__label__", head[:4096]):
        return Table("fastText", (_fasttext(part, name) for part in _plain_lines(lines)))
    expect_table = labelled or bool(options.text_column)
    if dialect := find_dialect(head, options, expect_table=expect_table, csv=csv):
        layout = find_layout(dialect.sample, name, options)
        kind = SEPARATORS.get(dialect.separator, repr(dialect.separator))
        return Table(f"{kind}-separated", _cells(lines, name, dialect.separator, layout))
    column = [row[0] for row in sample_rows(head, NO_SEPARATOR)]
    if has_lone_header(column, name, options, table=csv):
        return Table("one column", _cells(lines, name, NO_SEPARATOR, Layout(column[:1], 1)))
    if csv:
        return Table("one column", _cells(lines, name, NO_SEPARATOR, Layout(["text"], 0)))
    return Table("lines", _plain_lines(lines))


def _plain_lines(lines: Iterator[tuple[int, bytes]]) -> Iterator[Part]:
    for first, block in lines:
        yield numbered(pl.read_lines(block, name="text"), first)


def _fasttext(part: Part, name: str) -> Part:
    lines = part.cells.to_series()
    several = lines.str.count_matches(_FASTTEXT_LABEL) > 1
    if several.any():
        raise SottovoceError(
            f"{name}, row {part.rows[several.arg_true()[0]]}: the document has several labels; "
            "keep one"
        )
    texts = lines.str.replace(_FASTTEXT_LABEL + r"(?: , )?", "").str.strip_chars()
    return Part(
        pl.DataFrame({"text": texts, "label": lines.str.extract(_FASTTEXT_LABEL)}), part.rows
    )


def _cells(
    lines: Iterator[tuple[int, bytes]], name: str, separator: str, layout: Layout
) -> Iterator[Part]:
    width, row = len(layout.names), 1
    step = max(1, _PART_CELLS // width)
    for records in _records(lines, name, separator, width):
        offsets = np.concatenate([[0], records.ends])
        for low, high in pairwise([*range(0, len(records.ends), step), len(records.ends)]):
            data = records.data[offsets[low] : offsets[high]]
            part = numbered(_parse(data, separator, width + 2, records.quoted), row)
            row += high - low
            keep = part.rows > layout.start
            if width > 1:
                # An empty line is no row, but a line of bare separators is one.
                starts = np.frombuffer(records.data, np.uint8)[offsets[low:high]]
                sizes = np.diff(offsets[low : high + 1])
                keep &= sizes > 1 + (starts == ord("\r"))
            yield _named(part.filter(keep), name, layout)


def _records(
    lines: Iterator[tuple[int, bytes]], name: str, separator: str, width: int
) -> Iterator[Records]:
    """Split blocks into records, carrying a quotation that spans two blocks into the next."""
    rest = b""
    for (line, block), following in pairwise(chain(lines, [(0, b"")])):
        line -= rest.count(b"\n")
        if len(rest) > limits.MAX_ROW_BYTES:
            raise long_row(name, line)
        try:
            records = split_records(
                rest + block,
                separator,
                plain=is_plain(separator),
                final=not following[1],
                width=width,
            )
        except OpenQuotation as error:
            raise SottovoceError(
                f"{name}, line {line + error.line}: a quotation mark opens a cell and nothing "
                "closes it; close it, and double any quotation mark inside the cell"
            ) from None
        rest = records.data[last_end(records) :]
        if len(records.ends):
            yield records


def _parse(data: bytes, separator: str, width: int, quoted: bool) -> pl.DataFrame:
    # Polars takes the width from the first line, so one is supplied.
    return pl.read_csv(
        (separator * (width - 1) + "\n").encode() + data,
        has_header=False,
        separator=separator,
        quote_char='"' if quoted else None,
        infer_schema=False,
        truncate_ragged_lines=True,
    ).slice(1)


def _named(part: Part, name: str, layout: Layout) -> Part:
    """Name the columns, refusing any row that runs past them: its cells may all be shifted."""
    columns = part.cells.get_columns()
    width = len(layout.names)
    overlong = ~np.logical_and.reduce([is_blank(spare) for spare in columns[width:]])
    if overlong.any():
        raise SottovoceError(
            f"{name} has more than its {counted(width, 'column')} in row "
            f"{listed(part.rows[overlong].tolist())}; put quotation marks around each text "
            "that holds the separator"
        )
    return Part(pl.DataFrame(dict(zip(layout.names, columns, strict=False))), part.rows)
