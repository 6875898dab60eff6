"""Opening a source of documents, and telling its format from its content."""

import io
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, cast

import polars as pl

from sottovoce.client.reading.corpus import Corpus
from sottovoce.client.reading.options import ReadOptions
from sottovoce.client.reading.parsers.binary import read_parquet, read_workbook
from sottovoce.client.reading.parsers.decoding import Text, chunks_of
from sottovoce.client.reading.parsers.delimited import read_delimited
from sottovoce.client.reading.parsers.directory import read_folder
from sottovoce.client.reading.parsers.values import looks_like_json, read_json, read_values
from sottovoce.client.reading.table import Table, numbered
from sottovoce.common.errors import SottovoceError
from sottovoce.common.files import naming

Source = str | os.PathLike[str] | pl.DataFrame | Iterable[Any] | Corpus
"""A file, a folder, "-" for standard input, a polars or pandas frame, a list, or a corpus."""

_HEAD_BYTES = 2**20
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_UNREADABLE = (
    b"BZh91AY",
    b"\xfd7zXZ",
    b"\x28\xb5\x2f\xfd",
    b"7z\xbc\xaf",
    b"%PDF-",
    b"{\\rtf",
    b"SQLite format",
)


@dataclass(frozen=True)
class Opened:
    name: str
    table: Table
    text: Text | None = None
    """Knows the encoding once the table has been read."""


@contextmanager
def open_source(source: Source, options: ReadOptions, *, labelled: bool) -> Iterator[Opened]:
    if isinstance(source, Corpus):
        source = pl.DataFrame({"text": source.texts, "label": source.labels})
    if not isinstance(source, str | os.PathLike):
        kind = "data frame" if hasattr(source, "columns") else "list"
        cells = read_values(source, f"the {kind}")
        yield Opened(f"the {kind}", Table(kind, iter([numbered(cells)])))
        return
    name, path = os.fspath(source), Path(source)
    if not name:
        raise SottovoceError("the file's name is empty; name a file, a folder or -")
    if name != "-" and path.is_dir():
        yield Opened(name, read_folder(path, options))
        return
    if name == "-" and sys.stdin is None:
        raise SottovoceError("standard input is closed; pipe the documents in, or name a file")
    with naming(name), nullcontext(sys.stdin.buffer) if name == "-" else path.open("rb") as file:
        stream = file if hasattr(file, "peek") else io.BufferedReader(cast(io.RawIOBase, file))
        name = "standard input" if name == "-" else name
        yield _open_file(cast(io.BufferedReader, stream), name, options, labelled)


def is_file(source: Source) -> bool:
    """Whether a source is a regular file, which unlike a pipe can be read a second time."""
    return isinstance(source, str | os.PathLike) and source != "-" and Path(source).is_file()


def _open_file(file: io.BufferedReader, name: str, options: ReadOptions, labelled: bool) -> Opened:
    if file.seekable() and file.peek(5).startswith(b"PAR1\x15"):
        return Opened(name, read_parquet(file, name))
    chunks = chunks_of(file, name)
    start = next(chunks, b"")
    chunks = chain([start], chunks)
    if start.startswith(b"PAR1\x15"):
        return Opened(name, read_parquet(io.BytesIO(b"".join(chunks)), name))
    if start.startswith(_WORKBOOKS):
        return Opened(name, read_workbook(b"".join(chunks), name, options))
    if start.startswith(_UNREADABLE) or start[257:262] == b"ustar":
        raise SottovoceError(f"{name} is not in a format that can be read; unpack it or export CSV")
    text = Text(name, options.encoding)
    blocks = text.blocks(chunks)
    head = b""
    while len(head) < _HEAD_BYTES and (block := next(blocks, b"")):
        head += block
    if not head or head.isspace():
        raise SottovoceError(f"{name} is empty")
    blocks = chain([head], blocks)
    suffix = Path(name.lower().removesuffix(".gz")).suffix
    named_json = suffix in (".json", ".jsonl", ".ndjson")
    if options.separator is None and (named_json or looks_like_json(head)):
        return Opened(name, read_json(blocks, name), text)
    table = read_delimited(blocks, name, options, labelled=labelled, csv=suffix in (".csv", ".tsv"))
    return Opened(name, table, text)
