"""Finding the documents that someone asks to have erased, however they were pasted."""

import csv
import os
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import accumulate, chain, islice

import numpy as np
import polars as pl
from numpy.typing import NDArray

from sottovoce.client.keys.shared_key import SharedKey
from sottovoce.client.privacy.documents import Digests, with_names
from sottovoce.client.privacy.layout import Site
from sottovoce.client.reading import ReadOptions, Source, read_batches
from sottovoce.client.reading.sources import is_file
from sottovoce.client.sanitiser import keyed_digests, repair
from sottovoce.common.errors import SottovoceError
from sottovoce.common.records import Record
from sottovoce.common.storage.formats import Format

_SEPARATORS = ",\t;|"
_MOST_JOINED_CELLS = 8
_FEW = 100  # texts; a longer table in which every one is found was plainly read right


def no_digests() -> Digests:
    return np.zeros(0, np.uint64)


class Forgotten(Record, frozen=True):
    """Keyed digests of erased `texts` and `authors`.

    `written` has those authors' texts, which stand for them wherever authors are not known.
    `found` has what was asked for and found, so that asking again is no failure.
    """

    texts: NDArray[np.uint64]
    authors: NDArray[np.uint64]
    written: NDArray[np.uint64]
    found: NDArray[np.uint64]

    def among(self, table: pl.DataFrame, key: SharedKey) -> pl.Series:
        """Which rows, with their texts' names and perhaps an `author`, are forgotten."""

        def named(digests: Digests) -> pl.Series:
            wanted = pl.Series(digests).implode()
            return table["name"].is_in(wanted) | table["former"].is_in(wanted)

        if "author" not in table or not len(self.authors):
            return named(self.texts) | named(self.written)
        authors = table["author"]
        spellings = (keyed_digests(one, key) for one in (authors, folded(authors)))
        theirs = pl.Series(np.any([np.isin(one, self.authors) for one in spellings], axis=0))
        return named(self.texts) | theirs | (authors.is_null() & named(self.written))


FORGOTTEN = Format(
    "forgotten", Forgotten, earlier={1: lambda fields: fields | {"found": b""}}, private=True
)


def read_forgotten(site: Site) -> Forgotten:
    if site.forgotten.exists():
        return FORGOTTEN.read(site.forgotten)
    return Forgotten(no_digests(), no_digests(), no_digests(), no_digests())


def folded(texts: pl.Series) -> pl.Series:
    """One spelling, whatever the case and spacing. Upper case joins ß with ss, and ı with i."""
    return (
        texts.str.normalize("NFKC")
        .str.to_uppercase()
        .str.replace_all(r"\s+", " ")
        .str.strip_chars()
    )


def squeezed(texts: pl.Series) -> pl.Series:
    """What is left of a text once all that pasting may add or lose is taken out."""
    return folded(repair(texts)).str.replace_all(r"""[\s\p{Cf}"'`´‘’“”„«».。]""", "")


@dataclass(frozen=True)
class Matches:
    """The different texts asked for: each one's names, `squeezed` form, and whether it was `found`.

    `stored` are the names of the site's documents that they match.
    """

    asked: pl.DataFrame
    stored: Digests = field(default_factory=no_digests)

    def beginnings(self) -> list[str]:
        """Each found text, squeezed, up to the end of each of its lines."""
        texts = self.asked.filter("found")["text"]
        lines = iter(squeezed(texts.str.split("\n").explode(empty_as_null=False)))
        starts = (accumulate(islice(lines, text.count("\n") + 1)) for text in texts)
        return [start for start in chain(*starts, self.asked.filter("found")["squeezed"]) if start]

    @property
    def merit(self) -> tuple[int, int]:
        """The best reading accounts for the most text, and then leaves the least unfound."""
        found = self.asked.filter("found")
        return int(found["squeezed"].str.len_bytes().sum()), len(found) - len(self.asked)


class Matcher:
    """Looks for texts among the `held` ones, the names of those once `had`, and the `erased`."""

    def __init__(self, held: pl.DataFrame, had: Digests, erased: Digests, key: SharedKey) -> None:
        self._held = held.select("name", squeezed=squeezed(held["text"])).remove(squeezed="")
        self._known = pl.concat(
            [held["name"], pl.Series("name", np.concatenate([had, erased]))]
        ).implode()
        self._erased, self._key = set(erased.tolist()), key

    def match(self, source: Source, options: ReadOptions) -> Matches:
        """Read as a table, as lines of pasted text, or as pasted rows: whichever finds most."""
        if isinstance(source, list | tuple) and not options.columns:  # pairs, as `join` reads them
            source = [
                row[0] if type(row) in (tuple, list) and len(row) == 2 else row for row in source
            ]
        readings, trouble = [], None
        lines = None if options.columns or options.separator else _lines(source, options)
        try:
            readings.append(self._as_table(lines if source == "-" and lines else source, options))
        except SottovoceError as error:
            trouble = error
        settled = readings and len(readings[0].asked) > _FEW and readings[0].asked["found"].all()
        if lines and not settled:
            readings.append(self._matches(list(self._paragraphs(lines))))
            pasted = "\n".join(lines)
            readings += [self._as_rows(lines, mark) for mark in _SEPARATORS if mark in pasted]
        readings = [one for one in readings if len(one.asked)]
        if not readings:
            raise trouble or SottovoceError(
                "there is no text to forget; choose the column with --text-column"
            )
        return max(readings, key=lambda one: one.merit)

    def _as_table(self, source: Source, options: ReadOptions) -> Matches:
        """A first row that the reader took for a heading is asked for too, if it is a document."""
        texts: list[str] = []
        headings: list[str] = []
        for batch in read_batches(source, options):
            texts += batch.texts.to_list()
            if is_file(source) and batch.table.width:
                same = (one for one in batch.table if one.equals(batch.texts))
                headings = [one.name for one in same][:1]
        return self._matches(self._judged(headings).filter("found")["text"].to_list() + texts)

    def _paragraphs(self, lines: Sequence[str]) -> Iterator[str]:
        """Join each run of lines that makes up one document, the longest first."""
        pieces, start = squeezed(pl.Series(lines)).to_list(), 0
        ordered = self._held["squeezed"].sort().to_list()
        while start < len(lines):
            joined, end = "", start + 1
            for last in range(start, len(lines)):
                joined += pieces[last]
                place = bisect_left(ordered, joined)
                nearest = ordered[place] if place < len(ordered) else ""
                if joined and (nearest == joined or self._was_found(joined)):
                    end = last + 1
                elif not (joined and nearest.startswith(joined)):
                    break
            yield "\n".join(lines[start:end])
            start = end

    def _was_found(self, piece: str) -> bool:
        return (
            bool(self._erased) and keyed_digests(pl.Series([piece]), self._key)[0] in self._erased
        )

    def _as_rows(self, lines: Sequence[str], separator: str) -> Matches:
        """Take each row's longest run of cells that is a document, or else the whole row."""
        rows: list[list[str]] = []
        with suppress(csv.Error):
            rows = list(csv.reader((line + "\n" for line in lines), delimiter=separator))
        options = [list(_cell_runs(cells, separator)) for cells in rows]
        found = set(self._judged(list(chain(*options))).filter("found")["text"])
        chosen = (
            max(filter(found.__contains__, runs), key=len, default=separator.join(cells))
            for cells, runs in zip(rows, options, strict=True)
        )
        return self._matches(list(chosen))

    def _judged(self, texts: Sequence[str]) -> pl.DataFrame:
        table = pl.DataFrame({"text": pl.Series(texts, dtype=pl.String)})
        table = table.filter(pl.col("text").str.strip_chars() != "")
        table = with_names(table, self._key).with_columns(squeezed=squeezed(table["text"]))
        table = table.with_columns(loose=keyed_digests(table["squeezed"], self._key))
        named = pl.any_horizontal(pl.col("name", "former", "loose").is_in(self._known))
        alike = pl.col("squeezed").is_in(self._held["squeezed"].implode())
        return table.with_columns(found=named | alike)

    def _matches(self, texts: Sequence[str]) -> Matches:
        asked = self._judged(texts)
        stored = self._held.join(asked, "squeezed", "semi")["name"]
        return Matches(
            asked.sort("found", descending=True).unique("name", keep="first"), stored.to_numpy()
        )


def _lines(source: Source, options: ReadOptions) -> list[str] | None:
    """None if the source is no plain text, such as a workbook."""
    if isinstance(source, list | tuple):
        return list(source) if all(isinstance(one, str) for one in source) else None
    if not isinstance(source, str | os.PathLike):
        return None
    batches = list(read_batches(source, replace(options, separator="none")))
    if any(batch.table.columns != ["text"] for batch in batches):
        return None
    return [line for batch in batches for line in batch.texts]


def _cell_runs(cells: Sequence[str], separator: str) -> Iterator[str]:
    """Neighbouring cells, joined. The start of a sentence, or a mere label, is no row's text."""
    words = [len(cell.split()) for cell in cells]
    for start in range(len(cells)):
        for end in range(start + 1, min(start + _MOST_JOINED_CELLS, len(cells)) + 1):
            cuts = [cells[at] for at in (start, end) if 0 < at < len(cells)]
            in_prose = any(cell.startswith(" ") for cell in cuts)
            if sum(words[start:end]) >= max(words) and not in_prose:
                yield separator.join(cells[start:end])
                yield "\n".join(cells[start:end])
