"""Keeping a stray quotation mark to its own cell. Polars would join rows at it without a word.

A mark opens a quotation only at the start of a cell, and only if the closing mark ends that cell.
"""

import re
from collections import Counter
from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.typing import NDArray

from sottovoce.client.reading import keywords
from sottovoce.common.errors import SottovoceError
from sottovoce.common.output import log

_QUOTE, _NEWLINE, _RETURN = b'"\n\r'
# G stands for the separator.
_LITERAL = r'(?P<literal>[^G"\n]*+"(?:[^G\r\n]++|\r(?!\n))*+)'
_CLOSING = r'(?:"(?= *+(?:G|\r?\n))|\Z)) *+'
_QUOTED = rf' *+(?P<regular>"(?:[^"]++|"")*+{_CLOSING}'
# MySQL, Spark and R escape a mark with a backslash.
_ESCAPED = rf'(?P<escaped>"(?:[^"\\]++|\\(?s:.)|"")*+{_CLOSING}'
_NEEDLESSLY_QUOTED = r'(?<![^G\n])"[^G\s",;][^G",;\t\r\n]*+(?<! )"(?![^G\r\n])'
_NULL = r"(?:NA|NULL|\\N)(?=G|\r?\n)"  # as R and databases write it


def quotes_all_text(head: bytes, separator: str) -> bool:
    """Whether a file's writer quotes a text even where it need not, so a bare word is no text."""
    # Between tabs many writers quote nothing, and marks below the header may be a document's own.
    start = head.partition(b"\n")[0] if separator in "\t\x1f" else head[: 2**16]
    return bool(_pattern(_NEEDLESSLY_QUOTED, separator).search(start))


def emptied_nulls(rows: bytes, separator: str) -> bytes:
    """Whole rows, without the bare words that stand for a missing value."""
    if not _pattern(_NULL, separator).search(rows):
        return rows
    pieces = rows.split(b'"')  # every other one is inside a quotation
    pieces[::2] = (
        _pattern(rf"(?<![^G\n]){_NULL}", separator).sub(b"", b'"'.join(pieces[::2])).split(b'"')
    )
    return b'"'.join(pieces)


def split_rows(
    block: bytes, separator: str, final: bool, width: int = 0, place: tuple[str, int] | None = None
) -> tuple[bytes, NDArray[np.intp]]:
    """A block of whole lines as RFC 4180 has it, and the offset after each of its whole rows.

    A mark that starts a cell and is never rightly closed is text, or an error if the block's
    `place` is given: the file's name and the first line.
    """

    def cells(*forms: str) -> re.Pattern[bytes]:
        return _pattern(rf"(?<![^G\n])(?:{'|'.join(forms)})", separator)

    @cache
    def codes() -> set[tuple[int, str]]:
        """The cells that recur in a column of the first lines, with that column's number."""
        lines = re.findall('(?m)^[^"\r\n]+(?=\r?$)', block[: 2**16].decode(errors="ignore"))
        seen = Counter(cell for line in lines for cell in enumerate(line.split(separator)))
        return {cell for cell, count in seen.items() if count > 1 and cell[1].strip()}

    def joins_rows(span: bytes) -> bool:
        return _are_rows(span, separator, width, codes)

    def rewritten(found: re.Match[bytes]) -> bytes:
        cell, stray = found[found.lastgroup or 0], found.lastgroup == "literal"
        two_rows = False
        if b"\n" in cell:
            start, end = block.rfind(b"\n", 0, found.start()) + 1, block.find(b"\n", found.end())
            stray = (final and end < 0) or joins_rows(block[start:end])
            two_rows = end >= 0 and cell.count(b"\n") == 1
        if not stray:
            return re.sub(rb'\\(?:(")|(\\))', rb"\1\1\2", cell) if found["escaped"] else cell
        if place and cell.lstrip().startswith(b'"') and (b"\n" in cell or cell.count(b'"') % 2):
            name, line = place[0], place[1] + block.count(_NEWLINE, 0, found.start())
            # A guess about more lines could turn one document into many.
            if not two_rows:
                raise SottovoceError(
                    f"{name}, line {line}: a quotation mark opens a cell and is not closed in "
                    "its row; close or double it"
                )
            log.warning(
                "%s: lines %d and %d are read as two rows, each with a stray quotation mark",
                name,
                line,
                line + 1,
            )
        return literal.sub(lambda one: b'"%b"' % one[0].replace(b'"', b'""'), found[0])

    ends, spanning, in_order = _survey(block, separator)
    bounds = [0, *ends.tolist(), len(block)]
    in_order = in_order and not (final and bounds[-2] < len(block))
    spans = (block[bounds[row] : bounds[row + 1]] for row in spanning)
    if in_order and not any(map(joins_rows, spans)):
        return block, ends
    literal = cells(_LITERAL)
    regular = cells(_QUOTED, _ESCAPED, _LITERAL).sub(rewritten, block)
    return regular, _survey(regular, separator)[0]


def _pattern(pattern: str, separator: str) -> re.Pattern[bytes]:
    return re.compile(pattern.replace("G", rf"\x{ord(separator):02x}").encode())


def _survey(block: bytes, separator: str) -> tuple[NDArray[np.intp], list[int], bool]:
    """Where rows end, which span lines, and whether every mark is at the edge of a cell."""
    data = np.frombuffer(block, np.uint8)
    quotes, lines = np.flatnonzero(data == _QUOTE), np.flatnonzero(data == _NEWLINE)
    inside = np.searchsorted(quotes, lines) % 2 == 1
    # The block ends with a line feed, which index -1 puts before its first cell too.
    before, after = data[quotes[::2] - 1], quotes[1::2] + 1
    after += (data[after] == _RETURN) & (data.take(after + 1, mode="clip") == _NEWLINE)
    edges = np.isin(np.concatenate([before, data[after]]), [ord(separator), _NEWLINE, _QUOTE])
    ends = lines[~inside] + 1
    return ends, np.unique(np.cumsum(~inside)[inside]).tolist(), bool(edges.all())


def _are_rows(
    span: bytes, separator: str, width: int, codes: Callable[[], set[tuple[int, str]]]
) -> bool:
    """Whether the lines that a quotation runs over are rows, which two stray marks have joined."""
    rows = [line.split(separator) for line in span.decode().replace('"', "").splitlines() if line]
    whole = [row for row in rows if len(row) == (width or len(rows[0])) > 1]
    if len(whole) < max(2, 0.8 * len(rows)):
        return False
    # Prose seldom holds tabs, but a few lines of it may well have a comma each.
    if separator == "\t" or len(whole) >= 20:
        return True
    columns = [*enumerate(zip(*whole, strict=True))]
    if len(whole) > 2:
        return any(keywords.are_codes(column) for _, column in columns)
    # Two lines are little evidence: they must be alike, and hold no comma as prose or 1,500 does.
    alike = all(keywords.is_figure(one) == keywords.is_figure(other) for _, (one, other) in columns)
    if not alike or re.match(rb'[^"]*"(?:[^,]*\d,\d+\r?\n|[^"]*[,;] )', span):
        return False
    return any(
        keywords.are_codes(cells) or {(at, c) for c in cells} <= codes() for at, cells in columns
    )
