"""Typed records, and their forms on the wire and on disk. Nothing is ever pickled."""

import hashlib
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Generic, TypeVar, get_args

import msgspec

from sottovoce.common.errors import SottovoceError
from sottovoce.common.files import write_file


class Record(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A value that is checked field by field when it is read."""


R = TypeVar("R", bound=Record)


def pack(record: Record) -> bytes:
    """MessagePack. A NumPy array becomes its raw bytes; the field's annotation gives its type."""
    return msgspec.msgpack.encode(record, enc_hook=lambda array: array.tobytes())


def unpack(data: bytes, kind: type[R]) -> R:
    """Read `pack`'s output, with arrays flat and read-only. Raises ValueError if it is not that."""
    return msgspec.msgpack.decode(data, type=kind, dec_hook=_array)


def _array(annotation: Any, data: bytes) -> object:
    import numpy as np  # here, so that commands without arrays start quickly

    (scalar,) = get_args(get_args(annotation)[1])
    return np.frombuffer(data, dtype=scalar)


def check_format(path: Path, found: object, name: str, version: int) -> None:
    """Check a stored file's tag, such as `sottovoce-model/1`."""
    prefix, _, number = str(found).partition("/")
    if prefix != f"sottovoce-{name}" or not (number.isascii() and number.isdigit()):
        raise SottovoceError(f"{path} is not a Sottovoce {name} file, or is damaged")
    if number != str(version):
        raise SottovoceError(
            f"{path} has {name} format {number[:9]}, and this release reads format {version}; "
            "upgrade Sottovoce"
        )


class Format(Generic[R]):
    """One kind of stored file: its name, its version and the record that it holds."""

    def __init__(self, name: str, version: int, kind: type[R], *, private: bool = False) -> None:
        self.name, self.version, self.kind, self.private = name, version, kind, private
        self.tag = f"sottovoce-{name}/{version}"

    def write(self, path: Path, record: R, *, durable: bool = True) -> None:
        write_file(path, self.encode(record), private=self.private, durable=durable)

    def read(self, path: Path) -> R:
        return self.decode(path.read_bytes(), path)

    def encode(self, record: R) -> bytes:
        """A line with the tag, the body's SHA-256, then the packed record."""
        body = pack(record)
        return b"".join([f"{self.tag}\n".encode(), hashlib.sha256(body).digest(), body])

    def decode(self, data: bytes, path: Path) -> R:
        tag, _, rest = data.partition(b"\n")
        check_format(path, tag[:80].decode("latin-1"), self.name, self.version)
        body = rest[32:]
        with self._reading(path):
            if hashlib.sha256(body).digest() != rest[:32]:
                raise ValueError("it was cut short or edited")
            return unpack(body, self.kind)

    @contextmanager
    def _reading(self, path: Path) -> Iterator[None]:
        try:
            yield
        except (ValueError, RecursionError) as error:
            raise SottovoceError(f"{path} is not a valid {self.name} file: {error}") from None


class TomlFormat(Format[R]):
    """A stored file that people read and may edit."""

    def encode(self, record: R) -> bytes:
        fields = {"format": self.tag, **msgspec.to_builtins(record)}
        return msgspec.toml.encode(_without_none(fields))

    def decode(self, data: bytes, path: Path) -> R:
        with self._reading(path):
            fields = tomllib.loads(data.decode("utf-8-sig"))
        check_format(path, fields.pop("format", None), self.name, self.version)
        with self._reading(path):
            return msgspec.convert(fields, self.kind)


def _without_none(value: object) -> object:
    """TOML has no null, so an absent field stands for None."""
    if isinstance(value, dict):
        return {name: _without_none(item) for name, item in value.items() if item is not None}
    return value
