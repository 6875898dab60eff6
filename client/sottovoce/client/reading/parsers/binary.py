"""Workbooks and Parquet files."""

import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from typing import BinaryIO

import polars as pl

from sottovoce.client.reading.options import ReadOptions
from sottovoce.client.reading.parsers.decoding import require_size
from sottovoce.client.reading.parsers.values import flattened
from sottovoce.client.reading.schema.header import (
    SAMPLE_ROWS,
    Layout,
    Rows,
    find_layout,
    has_lone_header,
    named_header,
)
from sottovoce.client.reading.table import Part, Table, is_blank, numbered, require_shape
from sottovoce.common.display import listed
from sottovoce.common.errors import SottovoceError
from sottovoce.common.labels import normalise_label

_PARQUET_ROWS = 20_000


def read_parquet(file: BinaryIO, name: str) -> Table:
    def parts() -> Iterator[Part]:
        row = size = 0
        try:
            for cells in pl.scan_parquet(file).collect_batches(chunk_size=_PARQUET_ROWS):
                size += int(cells.estimated_size())
                require_size(size, name)
                yield numbered(flattened(cells), row + 1)
                row += len(cells)
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError):
            raise SottovoceError(f"{name} is a damaged Parquet file; export it again") from None

    return Table("Parquet", parts())


def read_workbook(data: bytes, name: str, options: ReadOptions) -> Table:
    sheets = _load_sheets(data, name, options.sheet)
    if not sheets:
        raise SottovoceError(f"{name} is empty")
    title = _choose_sheet(sheets, name, options)
    cells = sheets[title]
    sample = _sample(cells)
    if cells.width > 1:
        layout = find_layout(sample, name, options)
    else:
        top = int(is_blank(cells.to_series()).argmin())
        column = [row[0] for row in _sample(cells.slice(top))]
        headed = options.separator != "" and has_lone_header(column, name, options, table=True)
        layout = Layout(column[:1], top + 1) if headed else Layout(["text"], 0)
    named = pl.DataFrame(dict(zip(layout.names, cells.slice(layout.start), strict=True)))
    return Table(f"workbook, sheet {title!r}", iter([numbered(named, layout.start + 1)]))


def _load_sheets(data: bytes, name: str, wanted: str | None) -> dict[str, pl.DataFrame]:
    """The sheet asked for, or else every visible sheet that holds anything."""
    import fastexcel

    try:
        if data.startswith(b"PK"):
            _require_modest(zipfile.ZipFile(io.BytesIO(data)), name)
        book = fastexcel.read_excel(data)
        titles = [
            title
            for title in book.sheet_names
            if wanted is None or normalise_label(title) == normalise_label(wanted)
        ]
        if not titles:
            names = listed(map(repr, book.sheet_names))
            raise SottovoceError(f"{name} has no sheet {wanted!r}; give --sheet one of {names}")
        sheets = [
            book.load_sheet(title, header_row=None, skip_rows=0, dtypes="string")
            for title in titles
        ]
        return {
            sheet.name: sheet.to_polars()
            for sheet in sheets
            if sheet.width and (wanted or sheet.visible == "visible")
        }
    except (fastexcel.FastExcelError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError):
        raise SottovoceError(
            f"{name} cannot be read as a workbook; unpack it if it is an archive, "
            "or save it again with no password"
        ) from None


def _require_modest(archive: zipfile.ZipFile, name: str) -> None:
    """One stray cell far from the table would make the library fill all memory, and abort."""
    require_size(sum(member.file_size for member in archive.infolist()), name)
    for member in archive.namelist():
        if member.startswith("xl/worksheets/"):
            with archive.open(member) as sheet:
                extent = re.search(rb'dimension ref="\w+:([A-Z]{1,3})(\d{1,9})"', sheet.read(4096))
            if extent:
                columns = sum((letter - 64) * 26**at for at, letter in enumerate(extent[1][::-1]))
                require_shape(name, 1, columns * int(extent[2]))


def _choose_sheet(sheets: dict[str, pl.DataFrame], name: str, options: ReadOptions) -> str:
    tables = [title for title, cells in sheets.items() if min(cells.shape) > 1]
    headed = [
        title for title in tables if named_header(_sample(sheets[title]), options) is not None
    ]
    candidates = headed or tables or list(sheets)
    if len(candidates) > 1:
        raise SottovoceError(
            f"{name} has documents on several sheets ({listed(map(repr, candidates))}); "
            "choose one with --sheet"
        )
    return candidates[0]


def _sample(cells: pl.DataFrame) -> Rows:
    return [[(cell or "").strip() for cell in row] for row in cells.head(SAMPLE_ROWS).iter_rows()]
