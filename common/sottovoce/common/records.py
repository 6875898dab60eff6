"""Typed records, and their form on the wire. Nothing is ever pickled."""

from typing import Any, TypeVar, get_args

import msgspec


class Record(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A value that is checked field by field when it is read."""


R = TypeVar("R", bound=Record)


def pack(record: Record) -> bytes:
    """MessagePack. A NumPy array becomes its raw bytes; the field's annotation gives its type."""
    return msgspec.msgpack.encode(record, enc_hook=lambda array: array.tobytes())


def unpack(data: bytes | memoryview, kind: type[R]) -> R:
    """Read `pack`'s output, with arrays flat and read-only. Raises ValueError if it is not that."""
    return msgspec.msgpack.decode(data, type=kind, dec_hook=_array)


def _array(annotation: Any, data: bytes) -> object:
    import numpy as np  # here, so that commands without arrays start quickly

    (scalar,) = get_args(get_args(annotation)[1])
    return np.frombuffer(data, dtype=scalar)
