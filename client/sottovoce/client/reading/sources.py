"""Opening a source of documents, unpacking it, and telling its format from its content."""

import io
import os
import re
import sys
import zlib
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from dataclasses import replace
from itertools import chain
from math import inf
from pathlib import Path
from typing import IO, Any
from zipfile import BadZipFile, ZipFile

import polars as pl
from isal import igzip, isal_zlib

from sottovoce.client.reading.corpus import Corpus
from sottovoce.client.reading.options import ReadOptions
from sottovoce.client.reading.parsers.decoding import as_utf8, encoding_of
from sottovoce.client.reading.parsers.delimited import read_delimited
from sottovoce.client.reading.parsers.directory import CLUTTER, read_directory
from sottovoce.client.reading.parsers.parquet import parquet_parts
from sottovoce.client.reading.parsers.values import read_json, read_values
from sottovoce.client.reading.parsers.workbook import compacted, read_workbook
from sottovoce.client.reading.table import Table, numbered, require_size
from sottovoce.common.errors import SottovoceError
from sottovoce.common.storage.files import naming

Source = str | os.PathLike[str] | pl.DataFrame | Iterable[Any] | Corpus
"""A file, a folder, "-" for standard input, a polars or pandas frame, a list, or a corpus."""

CHUNK_BYTES = 2**22
_DAMAGE: Any = (EOFError, BadZipFile, zlib.error, igzip.BadGzipFile, isal_zlib.error, RuntimeError)
# Not the start of "[deleted]" or "{name} was kind".
_JSON = rb'\s*(\[\s*)?(\{\s*"[^"\n]*"\s*:|\[\s*("|\[))'
_UNSUPPORTED = {
    "an archive of another kind than gzip or zip": (
        rb"(?s)BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!\x1a|.{257}ustar[ \0]"
    ),
    "a PDF or RTF document": rb"%PDF-|\{\\rtf",
    "a database": rb"SQLite format 3\0",
    "in Weka's ARFF format": rb"(?i)(\s*+%.*\n)*+\s*@relation\s",
    "tagged text, such as XML or HTML": rb"(?i)\s*<(\?xml|!doctype|\w+( [^<>]*)?>\s*\n\s*<\w)",
    "a treebank of bracketed trees": rb"\s*\(\w+ \(\w+ .*\)\)\r?\n",
    "binary, not text": rb"(?s).{0,400}?\0\0\0\0",
}


def open_source(source: Source, options: ReadOptions, *, labelled: bool) -> Table:
    if isinstance(source, Corpus):
        source = pl.DataFrame({"text": source.texts, "label": source.labels})
    if not isinstance(source, str | os.PathLike):
        kind = "data frame" if hasattr(source, "columns") else "list"
        return Table(f"the {kind}", kind, iter([numbered(read_values(source, f"the {kind}"))]))
    if not os.fspath(source):
        raise SottovoceError("the file's name is empty; name a file, a folder or -")
    if source != "-" and Path(source).is_dir():
        return read_directory(Path(source), options, labelled, _open_file)
    return _open_file(None if source == "-" else Path(source), options, labelled)


def is_file(source: Source) -> bool:
    """Whether a source is a regular file, which unlike a pipe can be read a second time."""
    return isinstance(source, str | os.PathLike) and source != "-" and Path(source).is_file()


def _open_file(path: Path | None, options: ReadOptions, labelled: bool) -> Table:
    """Open a file, or standard input if there is no path."""
    inner = name = str(path or "standard input")
    start, chunks = _peeked(_file_chunks(path, name))
    if start.startswith(b"PK\x03\x04"):
        inner, chunks = _unzipped(b"".join(chunks), name)
        start, chunks = _peeked(chunks)
    if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return read_workbook(b"".join(chunks), name, options)
    if start.startswith(b"PAR1\x15"):
        direct = path if path and path.suffix == ".parquet" and path.is_file() else None
        return Table(name, "Parquet", parquet_parts(direct or b"".join(chunks), name))
    encoding = encoding_of(start, options.encoding)
    for kind, pattern in _UNSUPPORTED.items():
        if options.separator is None and encoding != "utf-32" and re.match(pattern, start[:8192]):
            raise SottovoceError(f"{name} is {kind}, which cannot be read; export it as CSV")
    chunks = as_utf8(chunks, encoding, name)
    head = next(chunks).removeprefix("\ufeff".encode())
    if not head.strip():
        raise SottovoceError(f"{name} is empty")
    chunks = chain([head], chunks)
    suffix = Path(inner.lower().removesuffix(".gz")).suffix
    if options.separator is None and ("json" in suffix or re.match(_JSON, head[:4096])):
        return replace(read_json(head, chunks, name), encoding=encoding)
    table = read_delimited(chunks, name, options, labelled=labelled, csv=suffix in (".csv", ".tsv"))
    return replace(table, encoding=encoding)


def _peeked(chunks: Iterator[bytes]) -> tuple[bytes, Iterator[bytes]]:
    start = next(chunks, b"")
    return start, chain([start], chunks)


def _file_chunks(path: Path | None, name: str) -> Iterator[bytes]:
    if not (path or sys.stdin):
        raise SottovoceError("standard input is closed; pipe the documents in, or name a file")
    with naming(name), path.open("rb") if path else nullcontext(sys.stdin.buffer) as raw:
        file: Any = raw if hasattr(raw, "peek") else io.BufferedReader(raw)
        packed = path.stat().st_size if path else 0
        require_size(name, packed)
        gzipped = file.peek(2).startswith(b"\x1f\x8b")
        yield from _chunks(igzip.open(file) if gzipped else file, name, packed or inf)  # type: ignore[no-untyped-call]


def _chunks(stream: IO[bytes], name: str, packed: float) -> Iterator[bytes]:
    size = 0
    try:
        while chunk := stream.read(CHUNK_BYTES):
            require_size(name, size := size + len(chunk), packed)
            yield chunk
    except _DAMAGE:
        raise SottovoceError(f"{name} is damaged or unfinished; copy it again") from None


def _unzipped(data: bytes, name: str) -> tuple[str, Iterator[bytes]]:
    """The name and content of an archive's one file. A workbook is an archive, and stays one."""
    try:
        archive = ZipFile(io.BytesIO(data))
        require_size(name, sum(member.file_size for member in archive.infolist()), len(data))
        if {"[Content_Types].xml", "mimetype"} & set(archive.namelist()):
            return name, iter([compacted(archive, name, len(data))])
        paths = [p for p in archive.namelist() if not any(map(CLUTTER.fullmatch, p.split("/")))]
        if len(paths) != 1 or paths[0].lower().endswith((".zip", ".gz")):
            raise SottovoceError(f"{name} holds other than one table; unpack it, and name a file")
        start, chunks = _peeked(_chunks(archive.open(paths[0]), name, len(data)))
        if start.startswith(b"PK\x03\x04"):
            return _unzipped(b"".join(chunks), name)
        return paths[0], chunks
    except SottovoceError:
        raise
    except (*_DAMAGE, ValueError):
        raise SottovoceError(f"{name} is a damaged or locked workbook or zip file") from None
