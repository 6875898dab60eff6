"""Text files with a document to a row: CSV and its kin, plain lines, and fastText's format."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, pairwise

import numpy as np
import polars as pl

from sottovoce.client.reading.options import ReadOptions
from sottovoce.client.reading.parsers.decoding import require_short_row
from sottovoce.client.reading.parsers.dialect import (
    SEPARATORS,
    find_separator,
    parse_cells,
    sample_rows,
)
from sottovoce.client.reading.parsers.quoting import OpenQuotation, split_rows
from sottovoce.client.reading.schema.header import Layout, find_layout, lone_layout
from sottovoce.client.reading.table import Part, Table, is_blank, named_frame, numbered
from sottovoce.common.display import counted, listed
from sottovoce.common.errors import SottovoceError

Blocks = Iterator[tuple[int, bytes]]

_PART_CELLS = 2**20
_NO_SEPARATOR = "\x1f"
_FASTTEXT_LABEL = r"(?:^|\s)__label__(\S*)"


def read_delimited(
    blocks: Blocks, name: str, options: ReadOptions, *, labelled: bool, csv: bool
) -> Table:
    """Read a text file. `csv` says that its name promises a table."""
    _, head = next(blocks, (1, b"\n"))
    if hint := re.match(rb'"?sep=([\t !#-~])"?\r?\n', head):
        # Excel obeys this line, and does not count it as a row.
        options, head = replace(options, separator=hint[1].decode()), head[hint.end() :] or b"\n"
    blocks = chain([(1, head)], blocks)
    lines = (numbered(pl.read_lines(block, name="text"), first) for first, block in blocks)
    if options.separator == "":
        return Table(name, "lines", lines)
    if not options.separator and re.match(rb"\s*(?:[^\n,;]*\s)?__label__", head[:4096]):
        return Table(name, "fastText", map(_fasttext, lines))
    table = labelled or bool(options.text_column)
    if mark := options.separator or find_separator(head, options, table=table, csv=csv):
        parts = _parts(blocks, name, mark, find_layout(sample_rows(head, mark), name, options))
        return Table(name, f"{SEPARATORS.get(mark, repr(mark))}-separated", parts, separator=mark)
    layout = lone_layout(sample_rows(head, _NO_SEPARATOR), name, options, table=csv)
    if layout.start or csv:
        return Table(name, "one column", _parts(blocks, name, _NO_SEPARATOR, layout))
    return Table(name, "lines", lines)


def _fasttext(part: Part) -> Part:
    line = pl.col("text")
    text = line.str.replace_all(_FASTTEXT_LABEL + r"(?: , )?", "").str.strip_chars()
    labels = line.str.extract_all(_FASTTEXT_LABEL).list.join('", "')
    label = pl.format('["{}"]', labels.str.replace_all(r"\s?__label__", ""))
    return Part(part.cells.select(text=text, label=label), part.rows)


def _parts(blocks: Blocks, name: str, separator: str, layout: Layout) -> Iterator[Part]:
    """Parse each block, carrying a quotation that spans two blocks into the next."""
    width, row, rest = len(layout.names), 1, b""
    # Between tabs, or in one column, many writers do not quote at all.
    strict = separator not in ("\t", _NO_SEPARATOR)
    for (line, block), (more, _) in pairwise(chain(blocks, [(0, b"")])):
        line -= rest.count(b"\n")
        require_short_row(rest, name, line)
        try:
            data, ends = split_rows(
                rest + block, separator, strict=strict, final=not more, width=width
            )
        except OpenQuotation as error:
            raise SottovoceError(
                f"{name}, line {line + error.args[0]}: a quotation mark opens a cell and is not "
                "closed in its row; close it, and double any quotation mark inside the cell"
            ) from None
        bounds = np.concatenate([[0], ends])
        rest = data[bounds[-1] :]
        # An empty line is no row of a table, but a line of bare separators is one.
        filled = np.diff(bounds) > 1 + (np.frombuffer(data, np.uint8)[bounds[:-1]] == ord("\r"))
        for low, high in pairwise([*range(0, len(ends), _PART_CELLS // width), len(ends)]):
            cells = parse_cells(data[bounds[low] : bounds[high]], separator, width + 2)
            part = numbered(cells, row + low)
            keep = (part.rows > layout.start) & (filled[low:high] | (width == 1))
            yield _named(part.filter(keep), name, layout.names)
        row += len(ends)


def _named(part: Part, name: str, names: list[str]) -> Part:
    """Name the columns, refusing any row that runs past them: its cells may all be shifted."""
    *columns, spare, last = part.cells
    if (overlong := ~(is_blank(spare) & is_blank(last))).any():
        raise SottovoceError(
            f"{name} has more than its {counted(len(names), 'column')} in row "
            f"{listed(part.rows[overlong].tolist())}; put quotation marks around each text "
            "that holds the separator, and double any inside it"
        )
    return Part(named_frame(names, columns), part.rows)
