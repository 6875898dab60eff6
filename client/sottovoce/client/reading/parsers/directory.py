"""Folders: a subfolder for each class, a file for each class, or the shards of one table."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path

import polars as pl

from sottovoce.client.reading import keywords
from sottovoce.client.reading.options import ReadOptions
from sottovoce.client.reading.parsers.decoding import encoding_of, log_encoding
from sottovoce.client.reading.table import Part, Table, cell_text, numbered, require_size
from sottovoce.common import limits
from sottovoce.common.errors import SottovoceError
from sottovoce.common.output.display import listed
from sottovoce.common.output.progress import log

Opener = Callable[[Path, ReadOptions, bool], Table]

CLUTTER = re.compile(
    r"(?i)(\.|~\$).*|(.*~)?|__macosx|_success|thumbs\.db|desktop\.ini|icon\r|readme(\.\w+)?"
)
_TABLE = re.compile(r"\.([ct]sv|(nd)?jsonl?|parquet|xlsx?|gz|zip)$", re.I)
_SPLITS = {"train", "training", "test", "dev", "val", "valid", "validation"}


def read_directory(folder: Path, options: ReadOptions, labelled: bool, open_file: Opener) -> Table:
    if not (entries := _entries(folder)):
        raise SottovoceError(f"{folder} is empty")
    words = {entry: set(keywords.name_words(entry.name)) for entry in entries}
    classes = {entry: min(words[entry] & keywords.SENTIMENTS, default="") for entry in entries}
    by_class = labelled and len(set(classes.values()) - {""}) == len(entries) > 1
    subfolders = [entry for entry in entries if entry.is_dir()]
    used = subfolders or [entry for entry in entries if by_class or _TABLE.search(entry.name)]
    if not used and labelled:
        raise SottovoceError(
            f"{folder} holds text files and no subfolder for each class; move each document to "
            "its class's folder or, if texts and labels are in separate files, join them in a table"
        )
    if len(splits := {word for entry in used for word in words[entry] & _SPLITS}) > 1:
        raise SottovoceError(f"{folder} mixes splits ({listed(sorted(splits))}); name one of them")
    if loose := [repr(entry.name) for entry in entries if used and entry not in used]:
        log.info("%s: left out %s", folder, listed(loose))
    if subfolders or not used:
        files = [file for one in subfolders for file in _entries(one)] if used else entries
        return _documents(folder, files, options, labelled=bool(used))
    shards = (open_file(file, options, labelled and not by_class) for file in used)
    first = next(shards)
    parts = _joined(first, shards, [classes[file] if by_class else "" for file in used])
    kind = f"folder of {len(used)} files, {first.format}"
    return replace(first, name=str(folder), format=kind, parts=parts)


def _entries(folder: Path) -> list[Path]:
    return sorted((one for one in folder.iterdir() if not CLUTTER.fullmatch(one.name)), key=str)


def _joined(first: Table, rest: Iterator[Table], labels: list[str]) -> Iterator[Part]:
    """The rows of all shards, numbered through. A shard's label goes to rows that have none."""
    columns, last = None, 0
    for shard, label in zip(chain([first], rest), labels, strict=True):
        if shard.encoding != first.encoding:
            log_encoding(shard.name, shard.encoding)
        before = last
        for part in (part for part in shard.parts if len(part.rows)):
            columns, last = columns or set(part.cells.columns), before + part.rows[-1]
            if columns != set(part.cells.columns) and shard.format != "JSON Lines":
                raise SottovoceError(f"{shard.name} has other columns than {first.name}; name one")
            added = {"label": pl.coalesce("^label$", pl.lit(label))} if label else {}
            yield Part(part.cells.with_columns(**added), before + part.rows)


def _documents(folder: Path, files: list[Path], options: ReadOptions, labelled: bool) -> Table:
    require_size(str(folder), sum(map(_document_size, files)))
    contents = [file.read_bytes() for file in files]
    encodings = [encoding_of(content, options.encoding) for content in contents]
    found = sorted(set(encodings) - {"utf-8"})
    texts = [*map(bytes.decode, contents, encodings, ["replace"] * len(files))]
    names = [cell_text(file.relative_to(folder)) for file in files]
    rows = zip(names, texts, contents, encodings, strict=True)
    damaged = [name for name, text, data, code in rows if text != data.decode(code, "ignore")]
    legacy = [encoding for encoding in found if not encoding.startswith("utf")]
    if len(legacy) > 1 or len(damaged) > (len(files) / 2 if options.encoding else 0):
        raise SottovoceError(
            f"{folder}: the encoding is unclear ({listed(damaged or legacy)}); give that of the "
            "files that are not in UTF-8, as in --encoding cp1252"
        )
    if damaged:
        log.warning("%s: invalid bytes became \ufffd in %s", folder, listed(damaged))
    cells = {"file": names, "text": [text.lstrip("\ufeff").strip() for text in texts]}
    if labelled:
        cells["label"] = [cell_text(file.parent.name) for file in files]
    parts = iter([numbered(pl.DataFrame(cells))])
    return Table(str(folder), "folder", parts, encoding=" and ".join(found) or "utf-8")


def _document_size(path: Path) -> int:
    if _TABLE.search(path.name) or path.suffix.lower() in (".docx", ".pdf") or not path.is_file():
        raise SottovoceError(
            f"{path} is not a plain text file; a class's folder must hold a text file for each "
            "document. To read a table, name its file or the folder of its shards"
        )
    if (size := path.stat().st_size) > (most := limits.MAX_DOCUMENT_BYTES):
        raise SottovoceError(f"{path} is longer than the limit of {most:,} bytes; shorten it")
    return size
