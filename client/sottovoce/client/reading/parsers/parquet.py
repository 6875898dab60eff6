"""Parquet files."""

from collections.abc import Iterator
from pathlib import Path

import polars as pl

from sottovoce.client.reading.parsers.values import read_values
from sottovoce.client.reading.table import Part, numbered, require_size
from sottovoce.common.errors import SottovoceError


def parquet_parts(source: Path | bytes, name: str) -> Iterator[Part]:
    packed = len(source) if isinstance(source, bytes) else source.stat().st_size
    row = size = 0
    try:
        scan = pl.scan_parquet(source, glob=False, hive_partitioning=False)
        for cells in scan.collect_batches(chunk_size=20_000):
            size += sum(map(_unpacked_size, cells))
            require_size(name, size, packed)
            yield numbered(read_values(cells, name), row + 1)
            row += len(cells)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError):
        raise SottovoceError(f"{name} is a damaged Parquet file; export it again") from None


def _unpacked_size(cells: pl.Series) -> int:
    """The bytes that a column takes once every row has its own copy of a repeated text."""
    if cells.dtype == pl.Struct:
        return sum(map(_unpacked_size, cells.struct.unnest()))
    if cells.dtype.is_nested():
        return _unpacked_size(cells.explode())
    if cells.dtype not in (pl.String, pl.Binary, pl.Categorical, pl.Enum):
        return 8 * len(cells)
    coded = cells.dtype in (pl.Categorical, pl.Enum)
    sizes = cells.cat.len_bytes() if coded else cells.cast(pl.Binary).bin.size()
    return 16 * len(cells) + int(sizes.cast(pl.Int64).sum())
