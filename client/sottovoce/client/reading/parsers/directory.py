"""A folder with a document to a file, and a subfolder to a class."""

from collections.abc import Iterator
from pathlib import Path

import polars as pl

from sottovoce.client.reading.options import ReadOptions
from sottovoce.client.reading.parsers.decoding import Text, require_size
from sottovoce.client.reading.table import Part, Table, numbered
from sottovoce.common import limits
from sottovoce.common.display import listed
from sottovoce.common.errors import SottovoceError
from sottovoce.common.progress import log

_CLUTTER = {"__macosx", "thumbs.db", "desktop.ini", "icon\r"}
_NOT_DOCUMENTS = {
    ".csv",
    ".tsv",
    ".json",
    ".jsonl",
    ".parquet",
    ".xlsx",
    ".gz",
    ".zip",
    ".docx",
    ".pdf",
}
_PART_FILES = 2000


def read_folder(folder: Path, options: ReadOptions) -> Table:
    entries = _entries(folder)
    classes = [entry for entry in entries if entry.is_dir()]
    files = [file for subfolder in classes for file in _entries(subfolder)] if classes else entries
    if classes and (loose := [repr(entry.name) for entry in entries if not entry.is_dir()]):
        log.info("%s: left out, being in no class's folder: %s", folder, listed(loose))
    if not files:
        raise SottovoceError(f"{folder} is empty")
    return Table("folder", _parts(folder, files, options, labelled=bool(classes)))


def _entries(folder: Path) -> list[Path]:
    return sorted(
        (
            entry
            for entry in folder.iterdir()
            if not entry.name.startswith((".", "~$"))
            and not entry.name.endswith("~")
            and entry.name.lower() not in _CLUTTER
        ),
        key=str,
    )


def _parts(folder: Path, files: list[Path], options: ReadOptions, labelled: bool) -> Iterator[Part]:
    size = 0
    for start in range(0, len(files), _PART_FILES):
        some = files[start : start + _PART_FILES]
        columns = {"file": [_encodable(str(file.relative_to(folder))) for file in some]}
        columns["text"] = [_document(file, options) for file in some]
        if labelled:
            columns["label"] = [_encodable(file.parent.name) for file in some]
        cells = pl.DataFrame(columns)
        size += int(cells.estimated_size())
        require_size(size, str(folder))
        yield numbered(cells, start + 1)


def _encodable(name: str) -> str:
    return name.encode(errors="surrogateescape").decode(errors="backslashreplace")


def _document(path: Path, options: ReadOptions) -> str:
    if path.suffix.lower() in _NOT_DOCUMENTS or not path.is_file():
        raise SottovoceError(
            f"{path} is not a plain text file; a folder must hold a subfolder for each class "
            "and a text file for each document. To read a table, name its file"
        )
    if path.stat().st_size > limits.MAX_DOCUMENT_BYTES:
        raise SottovoceError(
            f"{path} is longer than the limit of {limits.MAX_DOCUMENT_BYTES:,} bytes; shorten it"
        )
    blocks = Text(str(path), options.encoding).blocks(iter([path.read_bytes()]))
    return b"".join(blocks).decode().strip()
