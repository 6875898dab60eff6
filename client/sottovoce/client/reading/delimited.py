"""Text files with a document to a row: CSV and its kin, plain lines, and fastText's format."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, pairwise

import numpy as np
import polars as pl

from sottovoce.client.reading import header, keywords
from sottovoce.client.reading.decoding import require_short_row, whole_lines
from sottovoce.client.reading.options import ReadOptions
from sottovoce.client.reading.quoting import emptied_nulls, quotes_all_text, split_rows
from sottovoce.client.reading.table import Part, Table, is_blank, named_frame, numbered
from sottovoce.common import limits
from sottovoce.common.output import counted

Blocks = Iterator[tuple[int, bytes]]

# In order of preference: prose often holds commas, and seldom tabs.
_SEPARATORS = {"\t": "tab", ";": "semicolon", "|": "bar", ",": "comma"}
_PART_CELLS = 2**20
_NO_SEPARATOR = "\x1f"
_FASTTEXT_LABEL = r"(?:^|\s)__label__(\S*)"


def read_delimited(
    chunks: Iterator[bytes], name: str, options: ReadOptions, *, labelled: bool, csv: bool
) -> Table:
    """Read a text file. `csv` says that its name promises a table."""
    _, head = next(blocks := whole_lines(chunks, name))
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
    if mark := options.separator or _find_separator(head, options, table=table, csv=csv):
        layout = header.find_layout(_sample_rows(head, mark), name, options)
        kind = f"{_SEPARATORS.get(mark, repr(mark))}-separated"
        return Table(name, kind, _parts(blocks, name, mark, layout), separator=mark)
    layout = header.lone_layout(_sample_rows(head, _NO_SEPARATOR), name, options, table=csv)
    if layout[1] or csv:
        return Table(name, "one column", _parts(blocks, name, _NO_SEPARATOR, layout))
    return Table(name, "lines", lines)


def _fasttext(part: Part) -> Part:
    line = pl.col("text")
    text = line.str.replace_all(_FASTTEXT_LABEL + r"(?: , )?", "").str.strip_chars()
    labels = line.str.extract_all(_FASTTEXT_LABEL).list.join('", "')
    label = pl.format('["{}"]', labels.str.replace_all(r"\s?__label__", ""))
    return Part(part.cells.select(text=text, label=label), part.rows)


def _parts(blocks: Blocks, name: str, separator: str, layout: header.Layout) -> Iterator[Part]:
    """Parse each block, carrying a quotation that spans two blocks into the next."""
    names, start = layout
    width, row, rest = len(names), 1, b""
    overlong = f"more than its {counted(width, 'column')}; quote any text that holds the separator"
    for (line, block), (more, _) in pairwise(chain(blocks, [(0, b"")])):
        if line == 1:
            bare_nulls = quotes_all_text(block, separator)
        line -= rest.count(b"\n")
        require_short_row(rest, name, line)
        # Between tabs, or in one column, many writers do not quote at all.
        place = None if separator in ("\t", _NO_SEPARATOR) else (name, line)
        data, ends = split_rows(rest + block, separator, not more, width, place)
        bounds = np.concatenate([[0], ends])
        rest = data[bounds[-1] :]
        # An empty line is no row of a table, but a line of bare separators is one.
        filled = np.diff(bounds) > 1 + (np.frombuffer(data, np.uint8)[bounds[:-1]] == ord("\r"))
        for low, high in pairwise([*range(0, len(ends), _PART_CELLS // width), len(ends)]):
            rows = data[bounds[low] : bounds[high]]
            if bare_nulls:
                rows = emptied_nulls(rows, separator)
            *cells, spare, last = _parse_cells(rows, separator, width + 2)
            part = numbered(named_frame(names, cells), row + low)
            keep = (part.rows > start) & (filled[low:high] | (width == 1))
            # In a row that runs past the columns, every cell may be shifted.
            part.refuse(keep & ~(is_blank(spare) & is_blank(last)), name, overlong)
            yield part.filter(keep)
        row += len(ends)


def _parse_cells(rows: bytes, separator: str, width: int) -> pl.DataFrame:
    """The first `width` cells of each row."""
    # Polars takes the width from the first line, so one is supplied.
    return pl.read_csv(
        (separator * (width - 1) + "\n").encode() + rows,
        has_header=False,
        separator=separator,
        infer_schema=False,
        truncate_ragged_lines=True,
    ).slice(1)


def _sample_rows(head: bytes, separator: str) -> header.Rows:
    """The first rows of a block, as lists of stripped cells."""
    start = b"".join(line + b"\n" for line in head.split(b"\n", 3 * header.SAMPLE_ROWS)[:-1])
    data, ends = split_rows(start, separator, final=True)
    rows = [data[low:high] for low, high in pairwise([0, *ends[: header.SAMPLE_ROWS]])]
    widths = [re.sub(rb'"[^"]*"', b"", row).count(separator.encode()) + 1 for row in rows]
    cells = _parse_cells(b"".join(rows), separator, min(max(*widths, 2), limits.MAX_COLUMNS + 1))
    padded = zip(cells.iter_rows(), widths, strict=True)
    return [[(cell or "").strip() for cell in row[:width]] for row, width in padded]


def _find_separator(head: bytes, options: ReadOptions, *, table: bool, csv: bool) -> str | None:
    """The mark that best divides the first rows, or None for a single column."""
    merits, title = dict.fromkeys(_SEPARATORS, 0.0), head[: head.find(b"\n")]
    for mark in sorted(merits, key=lambda mark: ord(mark) not in title):
        if ord(mark) in head and max(merits.values()) < 2:  # nothing beats a perfect table
            expected = table or (csv and _tight(head, mark))
            merits[mark] = _merit(_sample_rows(head, mark), mark, options, expected)
    return max(merits, key=merits.__getitem__) if any(merits.values()) else None


def _merit(rows: header.Rows, separator: str, options: ReadOptions, table: bool) -> float:
    """Zero unless the rows make a table; more if they agree in width or have a known header."""
    top = header.named_header(rows, options)
    body = [row for row in rows[top or 0 :] if any(row)]
    width = header.usual_width(body) if top is None else len(rows[top])
    if width < 2:
        return 0
    whole = [row for row in body if len(row) == width]
    agreement = len(whole) / len(body)
    if top is not None:
        tidy = top == 0 and keywords.TEXT_NAMES & {cell.casefold() for cell in rows[0]}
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
