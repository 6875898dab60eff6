"""Documents that arrive as values: JSON, JSON Lines, Python lists and data frames."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
import polars as pl

from sottovoce.client.reading.parsers.decoding import is_utf8, whole_lines
from sottovoce.client.reading.table import (
    Part,
    Table,
    all_text,
    as_text,
    numbered,
    require_shape,
    unique_names,
)
from sottovoce.common.errors import SottovoceError

_NESTING = 4
_BETWEEN_VALUES = re.compile(r"\s*")


def read_json(blocks: Iterator[bytes], name: str) -> Table:
    head = next(blocks)
    blocks = chain([head], blocks)
    first, _, rest = head.lstrip().partition(b"\n")
    if rest.strip() and _is_json(first):
        return Table("JSON Lines", _json_lines(blocks, name))
    cells = read_values(_json_values(b"".join(blocks), name), name)
    return Table("JSON", iter([numbered(all_text(cells))]))


def looks_like_json(head: bytes) -> bool:
    # Not the start of "[deleted]" or "{name} was kind".
    return bool(re.match(rb'\s*(\[\s*)?(\{\s*"[^"\n]*"\s*:|\[\s*("|\[))', head[:4096]))


def _is_json(line: bytes) -> bool:
    try:
        json.loads(line)
    except (ValueError, RecursionError):
        return False
    return True


def _json_lines(blocks: Iterator[bytes], name: str) -> Iterator[Part]:
    for first, block in whole_lines(blocks, name):
        lines = {row: line for row, line in enumerate(block.split(b"\n"), first) if line.strip()}
        try:
            # One call for the whole block is several times faster than one a line.
            records = json.loads(b"[%b]" % b",".join(lines.values()))
        except (ValueError, RecursionError):
            records = []
        if len(records) != len(lines):
            row = next(row for row, line in lines.items() if not _is_json(line))
            raise SottovoceError(f"{name}, line {row}: not valid JSON; correct or remove the line")
        if records and (cells := _from_rows(records, name)).width:
            yield Part(all_text(cells), np.fromiter(lines, np.int64))


def _json_values(data: bytes, name: str) -> Any:
    """One JSON value, or the list of several that follow each other, as jq prints them."""
    if not is_utf8(data):
        raise SottovoceError(f"{name} is not valid UTF-8; give its encoding with --encoding")
    text, decoder, values, at = data.decode().rstrip(), json.JSONDecoder(), [], 0
    try:
        while at < len(text) and (gap := _BETWEEN_VALUES.match(text, at)):
            value, at = decoder.raw_decode(text, gap.end())
            values.append(value)
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        raise SottovoceError(f"{name}, {place}: not valid JSON ({error.msg})") from None
    except (ValueError, RecursionError):
        raise SottovoceError(f"{name} nests too deeply, or holds too long a number") from None
    return values[0] if len(values) == 1 else values


def read_values(values: Any, name: str) -> pl.DataFrame:
    """A data frame from a list of rows, a mapping of columns or another library's frame."""
    if isinstance(values, pl.LazyFrame):
        values = values.collect()
    if isinstance(values, pl.DataFrame):
        return flattened(values)
    if hasattr(values, "iloc") and hasattr(values, "columns"):
        names = unique_names([str(column) for column in values.columns])
        columns = [_from_pandas(column) for _, column in values.items()]
        return _from_columns(dict(zip(names, columns, strict=True)), name)
    if hasattr(values, "iloc"):
        return _from_rows(_from_pandas(values), name)
    if isinstance(values, Mapping):
        return _from_mapping(values, name)
    if isinstance(values, Iterable) and not isinstance(values, str | bytes):
        return _from_rows(values.tolist() if isinstance(values, np.ndarray) else [*values], name)
    raise SottovoceError(f"{name} must be a file, a data frame or a list of documents")


def flattened(frame: pl.DataFrame) -> pl.DataFrame:
    """Give each field of a nested record its own column, such as review.text."""
    columns = frame.get_columns()
    for _ in range(_NESTING):
        columns = [field for column in columns for field in _fields(column)]
    names = unique_names([column.name for column in columns])
    return pl.DataFrame(dict(zip(names, columns, strict=True)))


def _fields(column: pl.Series) -> list[pl.Series]:
    if column.dtype != pl.Struct:
        return [column]
    return [field.alias(f"{column.name}.{field.name}") for field in column.struct.unnest()]


def _from_pandas(column: Any) -> list[Any]:
    return [
        None if gap else value for value, gap in zip(column.tolist(), column.isna(), strict=True)
    ]


def _from_mapping(value: Mapping[Any, Any], name: str) -> pl.DataFrame:
    items = list(value.values())
    if isinstance(value.get("columns"), list) and isinstance(value.get("data"), list):
        frame = _from_rows(value["data"], name)  # pandas' orient="split"
        names = unique_names([_whole_characters(str(column)) for column in value["columns"]])
        return (
            pl.DataFrame(dict(zip(names, frame, strict=True)))
            if len(names) == frame.width
            else frame
        )
    lists = [item for item in items if isinstance(item, list | tuple) and item]
    tables = [item for item in lists if isinstance(item[0], Mapping | list)]
    if len(tables) == 1 and not isinstance(value.get("text"), str):
        return _from_rows(tables[0], name)  # an envelope, such as {"total": 2, "reviews": [...]}
    if len(tables) > 1 and len(tables) == len(items):
        raise SottovoceError(f"{name} holds several lists of records; save each as its own file")
    if items and len(lists) == len(items):
        if len(set(map(len, lists))) > 1:
            raise SottovoceError(f"{name} has columns of different lengths")
        return _from_columns(value, name)
    if items and all(isinstance(item, Mapping) for item in items):
        if not all(str(key).isdecimal() for key in items[0]):
            return _from_rows(items, name)  # records by their identifiers
        index = dict.fromkeys(chain.from_iterable(items))  # pandas' default: columns by row number
        require_shape(name, len(items), len(index))
        return _from_columns({key: [*map(item.get, index)] for key, item in value.items()}, name)
    return _from_rows([value], name)


def _from_rows(rows: Sequence[Any], name: str) -> pl.DataFrame:
    kinds = set(map(type, rows))
    if kinds and all(issubclass(kind, Mapping) for kind in kinds):
        return _from_columns({"": rows}, name)
    if kinds and all(issubclass(kind, list | tuple) for kind in kinds):
        if len(set(map(len, rows))) > 1:
            row = next(at for at, row in enumerate(rows, 1) if len(row) != len(rows[0]))
            raise SottovoceError(f"{name}: item {row} has more or fewer values than the first")
        require_shape(name, len(rows[0]), len(rows))
        names = getattr(rows[0], "_fields", [f"column {at + 1}" for at in range(len(rows[0]))])
        return _from_columns(dict(zip(names, zip(*rows, strict=True), strict=True)), name)
    if any(issubclass(kind, Mapping | list | tuple) for kind in kinds):
        row = next(at for at, row in enumerate(rows, 1) if type(row) is not type(rows[0]))
        raise SottovoceError(f"{name}: item {row} is not the same kind of value as the first")
    return as_text(_series(rows)).to_frame("text")


def _from_columns(columns: Mapping[Any, Sequence[Any]], name: str) -> pl.DataFrame:
    flat = [pair for key, values in columns.items() for pair in _flatten(str(key), values, name, 0)]
    require_shape(name, len(flat))
    names = unique_names([_whole_characters(key) for key, _ in flat])
    return pl.DataFrame({key: column for key, (_, column) in zip(names, flat, strict=True)})


def _flatten(key: str, values: Sequence[Any], name: str, depth: int) -> list[tuple[str, pl.Series]]:
    kinds = set(map(type, values)) - {type(None)}
    if depth > _NESTING or not kinds or not all(issubclass(kind, Mapping) for kind in kinds):
        return [(key, _series(values))]
    records = [value or {} for value in values]
    fields = dict.fromkeys(chain.from_iterable(records))
    require_shape(name, len(fields), len(records))
    flat: list[tuple[str, pl.Series]] = []
    for field in fields:
        inner = [record.get(field) for record in records]
        flat += _flatten(f"{key}.{field}" if key else str(field), inner, name, depth + 1)
        require_shape(name, len(flat), len(records))
    return flat or [(key, _series([None] * len(values)))]


def _series(values: Sequence[Any]) -> pl.Series:
    kinds = set(map(type, values)) - {type(None)}
    types = {str: pl.String, int: pl.Int64, float: pl.Float64, bool: pl.Boolean}
    if len(kinds) == 1 and (dtype := types.get(kinds.pop())):
        try:
            return pl.Series(values, dtype=dtype)
        except (UnicodeError, OverflowError, TypeError):
            pass  # half of an emoji, or a number too large for 64 bits
    return pl.Series([_value_text(value) for value in values], dtype=pl.String)


def _value_text(value: Any) -> str | None:
    if isinstance(value, list | dict):
        return _whole_characters(json.dumps(value, ensure_ascii=False, default=str))
    if value is None or (isinstance(value, float) and value != value):
        return None
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return _whole_characters(str(value))


def _whole_characters(text: str) -> str:
    # Services that cut a text to length can leave half of a surrogate pair.
    return re.sub("[\ud800-\udfff]", "\N{REPLACEMENT CHARACTER}", text)
