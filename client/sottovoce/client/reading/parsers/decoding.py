"""From a file's bytes, gzipped or not, to blocks of whole lines in UTF-8."""

import codecs
import re
from collections.abc import Iterator
from io import BufferedReader, BytesIO
from itertools import takewhile
from typing import BinaryIO

import numpy as np
import polars as pl
from isal import igzip, isal_zlib

from sottovoce.common import limits
from sottovoce.common.errors import SottovoceError

CHUNK_BYTES = 2**22
_MEASURE_AT = 2**28
_ADVICE = "give its encoding, as in --encoding cp1251"


def chunks_of(file: BufferedReader, name: str) -> Iterator[bytes]:
    """A file's content, inflated if it is gzipped."""
    gzipped = file.peek(2).startswith(b"\x1f\x8b")
    if file.seekable() and not gzipped:
        start = file.tell()
        require_size(file.seek(0, 2), name)
        file.seek(start)
    # A large archive is measured first, so that a refusal does not wait for memory to fill.
    measured = not (gzipped and file.seekable() and isinstance(file.name, str))
    for size, chunk in _sized_chunks(file, name, gzipped):
        if size > _MEASURE_AT and not measured:
            with open(file.name, "rb") as again:  # noqa: PTH123
                measured = all(_sized_chunks(again, name, gzipped))
        yield chunk


def _sized_chunks(file: BinaryIO, name: str, gzipped: bool) -> Iterator[tuple[int, bytes]]:
    stream = igzip.open(file) if gzipped else file  # type: ignore[no-untyped-call]
    size = 0
    try:
        while chunk := stream.read(CHUNK_BYTES):
            size += len(chunk)
            require_size(size, name)
            yield size, chunk
    except (EOFError, igzip.BadGzipFile, isal_zlib.error):  # type: ignore[misc]
        raise SottovoceError(
            f"{name} is a damaged or unfinished gzip file; copy it again"
        ) from None


def require_size(size: int, name: str) -> None:
    if size > limits.MAX_FILE_BYTES:
        raise SottovoceError(
            f"{name} holds more than the limit of {limits.MAX_FILE_BYTES:,} bytes; split it"
        )


def long_row(name: str, line: int) -> SottovoceError:
    return SottovoceError(
        f"{name}, line {line}: the row is longer than the limit of {limits.MAX_ROW_BYTES:,} bytes; "
        "look for missing line breaks or a quotation mark that never closes"
    )


class Text:
    """Decodes a file once. The first bytes outside ASCII settle its encoding."""

    def __init__(self, name: str, encoding: str | None) -> None:
        self.name = name
        self.encoding = encoding and codecs.lookup(encoding).name
        self._lines = 0

    def blocks(self, chunks: Iterator[bytes]) -> Iterator[bytes]:
        """Yield blocks that each end with a line feed, unless a line exceeds the row limit."""
        rest, ending = b"", None
        for chunk in self._as_utf8(chunks):
            data = rest + chunk
            if ending is None:
                # Old Macs end lines with CR, and Python on Windows often with CR CR LF.
                found = re.search(rb"\r\r\n|\r\n|\r(?=\r?[^\r\n])|\n", data)
                ending = found and found[0]
            if ending in (b"\r", b"\r\r\n"):
                whole = data.rstrip(b"\r")
                data = re.sub(rb"\r{0,2}\n|\r", b"\n", whole) + data[len(whole) :]
            cut = data.rfind(b"\n") + 1 or (len(data) if len(data) > limits.MAX_ROW_BYTES else 0)
            rest = data[cut:]
            if cut:
                yield self._checked(data[:cut])
        # DOS programs mark the end of a file with Ctrl-Z.
        if rest := rest.rstrip(b"\r\x1a"):
            yield self._checked(rest + b"\n")

    def _as_utf8(self, chunks: Iterator[bytes]) -> Iterator[bytes]:
        decoder = None
        try:
            for chunk in chunks:
                if self.encoding is None and not chunk.isascii():
                    chunk += next(chunks, b"")  # which may hold the rest of the character
                    self.encoding = self._detect(chunk)
                if self.encoding in (None, "utf-8"):
                    yield chunk
                else:
                    decoder = decoder or codecs.getincrementaldecoder(self.encoding or "")()
                    yield decoder.decode(chunk).encode()
            if decoder:
                yield decoder.decode(b"", final=True).encode()
        except UnicodeError:
            raise SottovoceError(f"{self.name} is not valid {self.encoding}; {_ADVICE}") from None

    def _detect(self, sample: bytes) -> str:
        # Left to itself, the library takes some UTF-8 (with emoji, or one bad byte) for cp1252,
        # and rejects a sample that ends in the middle of a character.
        if sample.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            return "utf-16"
        text, used = codecs.utf_8_decode(sample, "ignore", False)
        valid = len(text.encode())
        if not text.isascii() and used - valid <= valid - len(text):
            return "utf-8"
        from charset_normalizer import from_bytes

        match = from_bytes(sample, cp_isolation=["cp1252"]).best()
        if match is None:
            raise SottovoceError(f"{self.name} is not in UTF-8, UTF-16 or Windows-1252; {_ADVICE}")
        return codecs.lookup(match.encoding).name

    def _checked(self, block: bytes) -> bytes:
        if self._lines == 0:
            block = block.removeprefix(codecs.BOM_UTF8)
            if b"\0" in block[:4] or block.count(b"\0", 0, 400) > 100:
                raise SottovoceError(
                    f"{self.name} is not a text file; if it is UTF-16 with no byte-order mark, "
                    "give --encoding utf-16-le"
                )
        if block.endswith(b"\n") and not is_utf8(block):
            valid = takewhile(
                lambda line: line.decode(errors="ignore").encode() == line, BytesIO(block)
            )
            raise SottovoceError(
                f"{self.name}, line {self._lines + len(list(valid)) + 1}: not valid UTF-8; "
                f"correct the line or, if the file is in another encoding, {_ADVICE}"
            )
        self._lines += count_lines(block)
        return block


def count_lines(data: bytes) -> int:
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))


def is_utf8(data: bytes) -> bool:
    try:
        pl.Series([data]).cast(pl.String)  # several times faster than bytes.decode
    except pl.exceptions.ComputeError:
        return False
    return True


def whole_lines(blocks: Iterator[bytes], name: str) -> Iterator[tuple[int, bytes]]:
    """Each block with the number of its first line. Only a JSON file may be one endless line."""
    line = 1
    for block in blocks:
        if not block.endswith(b"\n"):
            raise long_row(name, line)
        yield line, block
        line += count_lines(block)
