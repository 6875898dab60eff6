"""Writing tables that are safe to open in a spreadsheet."""

from collections.abc import Iterable
from io import BytesIO
from typing import BinaryIO

import polars as pl

from sottovoce.client.reading.table import as_text
from sottovoce.common.output.streams import StandardOutput

_SIGN = r"[=+\-@＝＋－＠]"
_FORMULA = rf"^(\s*{_SIGN}|[\t\r])"
_NUMBER = r"^[+-]?([0-9]+([.,][0-9]*)?|[.,][0-9]+)([eE][+-]?[0-9]+)?%?$"


def write_csv(tables: Iterable[pl.DataFrame], file: BinaryIO | StandardOutput) -> None:
    """Write tables with the same columns as one UTF-8 CSV file, in whole rows.

    An apostrophe goes before any cell that a spreadsheet would run as a formula.
    """
    for number, table in enumerate(tables):
        if number == 0:
            file.write(_rows(pl.DataFrame([table.columns], orient="row")))
        file.write(_rows(table))


def unguarded(cells: pl.Series) -> pl.Series:
    """The cells without the apostrophe that `write_csv` put before a formula."""
    return cells.str.replace(rf"^'\s*({_SIGN})", "$1")


def _rows(table: pl.DataFrame) -> bytes:
    safe = pl.DataFrame({str(number): _inert(column) for number, column in enumerate(table)})
    buffer = BytesIO()  # given a file, polars would bypass its buffer and its errors
    safe.write_csv(buffer, include_header=False)
    return buffer.getvalue()


def _inert(column: pl.Series) -> pl.Series:
    if column.dtype.is_numeric():
        return column
    cells = as_text(column)
    runs = cells.str.contains(_FORMULA).fill_null(False)
    if not runs.any():
        return cells
    return ("'" + cells).zip_with(runs & ~cells.str.contains(_NUMBER).fill_null(False), cells)
