"""What every format is read into: a table that arrives in parts."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from sottovoce.common import limits
from sottovoce.common.errors import SottovoceError


@dataclass(frozen=True)
class Part:
    cells: pl.DataFrame
    rows: NDArray[np.int64]

    def filter(self, keep: NDArray[np.bool_]) -> "Part":
        return self if keep.all() else Part(self.cells.filter(keep), self.rows[keep])


@dataclass(frozen=True)
class Table:
    format: str
    parts: Iterator[Part]


def numbered(cells: pl.DataFrame, first: int = 1) -> Part:
    return Part(cells, np.arange(first, first + len(cells), dtype=np.int64))


def unique_names(names: Sequence[str]) -> list[str]:
    """Number the repeats of a name: text, text (2)."""
    seen: Counter[str] = Counter()
    unique: dict[str, None] = {}
    for name in names:
        candidate = name
        while candidate in unique:
            seen[name] += 1
            candidate = f"{name} ({seen[name] + 1})"
        unique[candidate] = None
    return list(unique)


def require_shape(name: str, columns: int, rows: int = 1) -> None:
    if columns > limits.MAX_COLUMNS:
        raise SottovoceError(
            f"{name} has more than the limit of {limits.MAX_COLUMNS:,} columns; "
            "keep only those that are needed"
        )
    if columns * rows > limits.MAX_CELLS:
        raise SottovoceError(
            f"{name} spans more than the limit of {limits.MAX_CELLS:,} cells; "
            "remove unused rows and columns, or save it as CSV"
        )


def is_blank(cells: pl.Series) -> NDArray[np.bool_]:
    if cells.null_count() == len(cells):
        return np.ones(len(cells), dtype=bool)
    return ~as_text(cells).str.contains(r"[^\s\x00\u200b\ufeff]").fill_null(False).to_numpy()


def as_text(cells: pl.Series) -> pl.Series:
    """A column of any type as strings."""
    if cells.dtype.is_nested() or cells.dtype in (pl.Binary, pl.Object, pl.Duration):
        return pl.Series(cells.name, map(_cell_text, cells.to_list()), pl.String)
    return (cells.fill_nan(None) if cells.dtype.is_float() else cells).cast(pl.String)


def _cell_text(value: object) -> str | None:
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return None if value is None else str(value)


def all_text(cells: pl.DataFrame) -> pl.DataFrame:
    return pl.DataFrame({column.name: as_text(column) for column in cells})
