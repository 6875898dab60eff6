"""Keeping a stray quotation mark to its own cell. Polars would join rows at it without a word.

A mark opens a quotation only at the start of a cell, and only if the closing mark ends that cell.
"""

import re

import numpy as np
from numpy.typing import NDArray

from sottovoce.client.reading import keywords
from sottovoce.common.errors import SottovoceError

_QUOTE, _NEWLINE, _RETURN = b'"\n\r'
# G stands for the separator.
_LITERAL = r'(?P<literal>[^G"\n]*+"(?:[^G\r\n]++|\r(?!\n))*+)'
_CLOSING = r'(?:"(?= *+(?:G|\r?\n))|\Z)) *+'
_QUOTED = rf' *+(?P<regular>"(?:[^"]++|"")*+{_CLOSING}'
# MySQL, Spark and R escape a mark with a backslash.
_ESCAPED = rf'(?P<escaped>"(?:[^"\\]++|\\(?s:.)|"")*+{_CLOSING}'


def split_rows(
    block: bytes, separator: str, final: bool, width: int = 0, place: tuple[str, int] | None = None
) -> tuple[bytes, NDArray[np.intp]]:
    """A block of whole lines as RFC 4180 has it, and the offset after each of its whole rows.

    A mark that starts a cell and is never rightly closed is text, or an error if the block's
    `place` is given: the file's name and the first line.
    """

    def cells(*forms: str) -> re.Pattern[bytes]:
        pattern = rf"(?<![^G\n])(?:{'|'.join(forms)})".replace("G", rf"\x{ord(separator):02x}")
        return re.compile(pattern.encode())

    def rewritten(found: re.Match[bytes]) -> bytes:
        cell, stray = found[found.lastgroup or 0], found.lastgroup == "literal"
        if b"\n" in cell:
            start, end = block.rfind(b"\n", 0, found.start()) + 1, block.find(b"\n", found.end())
            stray = (final and end < 0) or _are_rows(block[start:end], separator, width)
        if not stray:
            return re.sub(rb'\\(?:(")|(\\))', rb"\1\1\2", cell) if found["escaped"] else cell
        if place and cell.lstrip().startswith(b'"') and (b"\n" in cell or cell.count(b'"') % 2):
            raise SottovoceError(
                f"{place[0]}, line {place[1] + block.count(_NEWLINE, 0, found.start())}: a "
                "quotation mark opens a cell and is not closed in its row; close or double it"
            )
        return literal.sub(lambda one: b'"%b"' % one[0].replace(b'"', b'""'), found[0])

    ends, spanning, in_order = _survey(block, separator)
    bounds = [0, *ends.tolist(), len(block)]
    in_order = in_order and not (final and bounds[-2] < len(block))
    spans = (block[bounds[row] : bounds[row + 1]] for row in spanning)
    if in_order and not any(_are_rows(span, separator, width) for span in spans):
        return block, ends
    literal = cells(_LITERAL)
    regular = cells(_QUOTED, _ESCAPED, _LITERAL).sub(rewritten, block)
    return regular, _survey(regular, separator)[0]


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


def _are_rows(span: bytes, separator: str, width: int) -> bool:
    """Whether the lines that a quotation runs over are rows, which two stray marks have joined."""
    rows = [line.split(separator) for line in span.decode().replace('"', "").splitlines() if line]
    whole = [row for row in rows if len(row) == (width or len(rows[0])) > 1]
    if len(whole) < max(2, 0.8 * len(rows)):
        return False
    # Prose seldom holds tabs, but a few lines of it may well have a comma each.
    coded = len(whole) > 2 and any(map(keywords.are_codes, zip(*whole, strict=True)))
    return coded or separator == "\t" or len(whole) >= 20
