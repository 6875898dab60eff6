"""The three ways to read a source: as a labelled corpus, in batches to predict, or as a table."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
import polars as pl
from numpy.typing import NDArray

from sottovoce.client.reading import keywords
from sottovoce.client.reading.corpus import Corpus, Reading
from sottovoce.client.reading.options import DEFAULTS, ReadOptions
from sottovoce.client.reading.schema.columns import choose_labels, choose_text, find_column
from sottovoce.client.reading.schema.labelling import make_labels
from sottovoce.client.reading.sources import Opened, Source, is_file, open_source
from sottovoce.client.reading.table import Part, all_text, as_text, is_blank, require_shape
from sottovoce.common import limits
from sottovoce.common.display import counted, listed
from sottovoce.common.errors import SottovoceError
from sottovoce.common.progress import log

_BATCH_ROWS = 50_000


@dataclass(frozen=True, eq=False)
class Batch:
    table: pl.DataFrame
    """Consecutive rows with all their columns, as they were read."""
    texts: pl.Series
    """One for each row; an empty string where the row has none."""


def read_corpus(source: Source, options: ReadOptions = DEFAULTS) -> Corpus:
    """Read labelled documents. Rows with no text or no label are left out, and logged."""
    if isinstance(source, Corpus):
        return source
    with open_source(source, options, labelled=True) as opened:
        name = opened.name
        first, parts = _start(opened, (_without_blank_rows(part) for part in opened.table.parts))
        text, labels = _choose(first.cells, opened, options)
        groups = {
            role: find_column(first.cells, wanted, name, f"--{role}-column")
            for role, wanted in (("owner", options.owner_column), ("author", options.author_column))
            if wanted
        }
        whole = _gather(parts, [*dict.fromkeys([text, *labels, *groups.values()])], name)
    texts = whole.cells[text]
    _require_short(texts, whole.rows, name)
    # A totals row or a note has no text, and what stands in its label column is no label.
    written = whole.filter(~is_blank(texts))
    labelling = make_labels([written.cells[one] for one in labels], written.rows, name, options)
    labelled = labelling.labels.is_not_null().to_numpy()
    kept = written.filter(labelled)
    if not len(kept.rows):
        raise SottovoceError(
            f"{name} has no row with both a text in {keywords.quoted(text)} and a label in "
            f"{keywords.quoted(labels[0])}; choose them with --text-column and --label-column"
        )
    skipped = np.setdiff1d(whole.rows, kept.rows, assume_unique=True).tolist()
    if skipped:
        count = counted(len(skipped), "row")
        log.info("%s: skipped %s with no text or no label: %s", name, count, listed(skipped))
    members = {role: _members(kept, column, role, name) for role, column in groups.items()}
    encoding = (opened.text.encoding or "utf-8") if opened.text else None
    return Corpus(
        texts=kept.cells[text].str.strip_chars().alias("text"),
        labels=labelling.labels.drop_nulls().alias("label"),
        rows=kept.rows,
        owners=members.get("owner"),
        authors=members.get("author"),
        source=name,
        skipped=tuple(skipped),
        reading=Reading(opened.table.format, encoding, text, tuple(labels), labelling.rule),
    )


def read_batches(source: Source, options: ReadOptions = DEFAULTS) -> Iterator[Batch]:
    """Read every row, labelled or not, a bounded number at a time."""
    with open_source(source, options, labelled=False) as opened:
        if opened.table.format in ("list", "data frame"):
            first = next(opened.table.parts)  # in Python, no documents is a fair request
            parts: Iterator[Part] = iter([first])
        else:
            first, parts = _start(opened, opened.table.parts)
        text = choose_text(first.cells, opened.name, options)
        columns = first.cells.columns
        for part in parts:
            if part is first and opened.table.format == "JSON Lines":
                columns = _every_key(source, options) or columns
            cells = part.cells
            if cells.columns != columns:
                cells = _with_columns(part, columns, opened.name)
            texts = as_text(cells[text]).fill_null("")
            _require_short(texts, part.rows, opened.name)
            for start in range(0, max(1, len(cells)), _BATCH_ROWS):
                yield Batch(cells.slice(start, _BATCH_ROWS), texts.slice(start, _BATCH_ROWS))


def read_numbered(source: Source, options: ReadOptions, *, labelled: bool = False) -> Part:
    """Every cell as a string, with each row's number. `labelled` expects more than one column."""
    with open_source(source, options, labelled=labelled) as opened:
        _, parts = _start(opened, opened.table.parts)
        return _gather(parts, None, opened.name)


def _start(opened: Opened, parts: Iterator[Part]) -> tuple[Part, Iterator[Part]]:
    """The first part that has rows, and all such parts."""
    filled = (part for part in parts if len(part.rows))
    first = next(filled, None)
    if first is None:
        below = " below the header" if opened.text else ""
        raise SottovoceError(f"{opened.name} has no documents{below}")
    return first, chain([first], filled)


def _choose(cells: pl.DataFrame, opened: Opened, options: ReadOptions) -> tuple[str, list[str]]:
    name = opened.name
    pairs = opened.table.format == "list" and cells.columns == ["column 1", "column 2"]
    if pairs and not options.columns:
        return "column 1", ["column 2"]
    text = choose_text(cells, name, options)
    labels = choose_labels(cells, name, options, text)
    if text in labels:
        raise SottovoceError(f"{name}: one column cannot hold both the texts and the labels")
    return text, labels


def _without_blank_rows(part: Part) -> Part:
    blank = np.ones(len(part.rows), dtype=bool)
    for column in part.cells:
        if blank.any():
            blank &= is_blank(column)
    return part.filter(~blank)


def _gather(parts: Iterator[Part], columns: Sequence[str] | None, name: str) -> Part:
    """Join the parts, keeping these columns, or all of them, as strings."""
    frames, rows, count = [], [], 0
    for part in parts:
        count += len(part.rows)
        if count > limits.MAX_ROWS:
            raise SottovoceError(
                f"{name} has more than the limit of {limits.MAX_ROWS:,} rows; split it"
            )
        frames.append(all_text(_selected(part.cells, columns) if columns else part.cells))
        rows.append(part.rows)
    return Part(pl.concat(frames, how="diagonal"), np.concatenate(rows))


def _selected(cells: pl.DataFrame, columns: Sequence[str]) -> pl.DataFrame:
    absent = pl.Series(dtype=pl.String).extend_constant(None, len(cells))
    return pl.DataFrame({column: cells.get_column(column, default=absent) for column in columns})


def _every_key(source: Source, options: ReadOptions) -> list[str] | None:
    """Read JSON Lines through once, since a late record may bring a key that needs a column."""
    if not is_file(source):
        return None
    keys: dict[str, None] = {}
    with open_source(source, options, labelled=False) as opened:
        for part in opened.table.parts:
            keys.update(dict.fromkeys(part.cells.columns))
            require_shape(opened.name, len(keys))
    return list(keys)


def _with_columns(part: Part, columns: Sequence[str], name: str) -> pl.DataFrame:
    if late := [column for column in part.cells.columns if column not in columns]:
        raise SottovoceError(
            f"{name}: the key {keywords.quoted(late[0])} first comes after row {part.rows[0] - 1}, "
            "too late to get a column; save the records to a file and name that"
        )
    return _selected(part.cells, columns)


def _require_short(texts: pl.Series, rows: NDArray[np.int64], name: str) -> None:
    long = (texts.str.len_bytes() > limits.MAX_DOCUMENT_BYTES).arg_true()
    if len(long):
        raise SottovoceError(
            f"{name}, row {rows[long[0]]}: the document is longer than the limit of "
            f"{limits.MAX_DOCUMENT_BYTES:,} bytes; shorten or remove it"
        )


def _members(part: Part, column: str, role: str, name: str) -> pl.Series:
    """Each document's owner or author. Guessing one would misplace its privacy guarantee."""
    cells = part.cells[column]
    if (blank := is_blank(cells)).any():
        raise SottovoceError(
            f"{name} has no {role} in column {keywords.quoted(column)} of row "
            f"{listed(part.rows[blank].tolist())}; fill it in or remove the row"
        )
    return cells.str.strip_chars().str.normalize("NFC").alias(role)
