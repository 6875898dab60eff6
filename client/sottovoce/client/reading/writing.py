"""Writing tables that are safe to open in a spreadsheet."""

from collections.abc import Iterable
from typing import BinaryIO

import polars as pl

_FORMULA = r"^(\s*[=+\-@＝＋－＠]|[\t\r])"
_NUMBER = r"^[+-]?([0-9]+([.,][0-9]*)?|[.,][0-9]+)([eE][+-]?[0-9]+)?%?$"


def write_csv(tables: Iterable[pl.DataFrame], file: BinaryIO) -> None:
    """Write tables with the same columns as one UTF-8 CSV file.

    An apostrophe goes before any cell that a spreadsheet would run as a formula.
    """
    for number, table in enumerate(tables):
        if number == 0:
            _write(pl.DataFrame([table.columns], orient="row"), file)
        _write(table, file)


def _write(table: pl.DataFrame, file: BinaryIO) -> None:
    cells = pl.col(pl.String, pl.Categorical, pl.Enum).cast(pl.String)
    runs = cells.str.contains(_FORMULA) & ~cells.str.contains(_NUMBER)
    safe = table.with_columns(pl.when(runs).then("'" + cells).otherwise(cells).name.keep())
    file.write(safe.write_csv(include_header=False).encode())
