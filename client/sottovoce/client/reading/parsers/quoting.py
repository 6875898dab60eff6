"""Making quotation marks regular, so that polars splits rows and cells as a person would.

Polars assumes RFC 4180. Given a stray mark, it may join rows or drop characters without a word.
"""

import re
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

_QUOTE, _NEWLINE = b'"\n'


@dataclass(frozen=True)
class Records:
    data: bytes
    ends: NDArray[np.intp]
    """The offset after each whole record. What follows the last is inside an open quotation."""
    quoted: bool
    """False if quotation marks are ordinary characters."""


class OpenQuotation(Exception):
    def __init__(self, line: int) -> None:
        self.line = line
        """From 0, within the block."""


def split_records(
    block: bytes, separator: str, *, plain: bool, final: bool, width: int | None = None
) -> Records:
    """Find the records in a block of whole lines.

    In a `plain` format (tabs, or one column), writers often do not quote at all, so the marks
    count only if all of them are in order.
    """
    records = _regular(block, separator)
    if records is None and b'\\"' in block:
        # MySQL, Spark and R escape a quotation mark with a backslash.
        escaped = re.sub(rb'\\(["\\])', lambda found: b'""' if found[1] == b'"' else b"\\", block)
        records = _regular(escaped, separator)
    if plain and (records is None or _joins_rows(records, separator, final, width)):
        return literal_records(block)
    if records is None:
        repaired = _repair(block, separator)
        records = _regular(repaired, separator)
        if records is None:
            raise OpenQuotation(0)
    if final and (end := last_end(records)) < len(records.data):
        raise OpenQuotation(records.data.count(b"\n", 0, end))
    return records


def literal_records(block: bytes) -> Records:
    return Records(block, np.flatnonzero(np.frombuffer(block, np.uint8) == _NEWLINE) + 1, False)


def last_end(records: Records) -> int:
    return int(records.ends[-1]) if len(records.ends) else 0


def _regular(block: bytes, separator: str) -> Records | None:
    """The records, if every mark opens a cell, closes one, or is doubled inside one."""
    data = np.frombuffer(block, np.uint8)
    quotes = np.flatnonzero(data == _QUOTE)
    edges = [ord(separator), _NEWLINE, _QUOTE]
    # The block ends with a line feed, which index -1 puts before its first cell too.
    before, after = data[quotes[::2] - 1], quotes[1::2] + 1
    after += data[after] == ord("\r")
    closes = np.where(
        after == quotes[1::2] + 1, np.isin(data[after], edges), data[after] == _NEWLINE
    )
    if not (np.isin(before, edges).all() and closes.all()):
        return None
    lines = np.flatnonzero(data == _NEWLINE)
    return Records(block, lines[np.searchsorted(quotes, lines) % 2 == 0] + 1, True)


def _joins_rows(records: Records, separator: str, final: bool, width: int | None) -> bool:
    """Whether a quotation runs over lines that are each a whole row."""
    end = last_end(records)
    if final and end < len(records.data):
        return True
    # A short open quotation is judged with the next block, which may close it.
    judged = records.data if records.data.count(b"\n", end) > 50 else records.data[:end]
    if judged.count(b"\n") == len(records.ends):
        return False
    lines = pl.read_lines(judged).to_series()
    widths = lines.filter(lines != "").str.count_matches(separator, literal=True) + 1
    return widths.n_unique() == 1 and widths[0] > 1 and width in (None, widths[0])


def _repair(block: bytes, separator: str) -> bytes:
    """Rewrite each cell that holds a quotation mark as RFC 4180 has it."""
    gap = re.escape(separator).encode()
    end = rb"(?=%b|\r?\n)" % gap
    plain = rb'(?:[^%b"\r\n]|\r(?!\n))*+' % gap
    cell = re.compile(
        rb"(?<![^%b\n])(?:" % gap
        + rb' *+(?P<regular>"(?:[^"]++|"")*+(?:"(?= *+%b)|\Z)) *+' % end
        + rb'|(?P<literal>(?:%b"%b")++%b|(?! *")%b(?:"%b)++)%b' % (*[plain] * 5, end)
        + rb'| *+"(?P<undoubled>(?:[^"\n]*+"(?!%b)){1,99}+[^"\n]*+)"%b' % (end, end)
        + rb'| *+")'
    )

    def rewrite(found: re.Match[bytes]) -> bytes:
        if found.lastgroup is None:
            raise OpenQuotation(block.count(b"\n", 0, found.start()))
        content = found[found.lastgroup]
        return content if found.lastgroup == "regular" else b'"%b"' % content.replace(b'"', b'""')

    return cell.sub(rewrite, block)
