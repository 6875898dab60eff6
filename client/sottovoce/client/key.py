"""The key that owners share and the coordinator never sees."""

import secrets
from dataclasses import dataclass, field
from pathlib import Path

from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from sottovoce.client.word_list import WordList
from sottovoce.common.errors import SottovoceError
from sottovoce.common.files import StrPath
from sottovoce.common.formats import Format
from sottovoce.common.records import Record

KEY_BYTES = 32


class _Stored(Record, frozen=True):
    secret: bytes
    word_list: WordList | None = None


_FILE = Format("key", _Stored, private=True)


@dataclass(frozen=True)
class SharedKey:
    """With a dictionary from the owners' own `word_list`, positions depend on that list too."""

    secret: bytes = field(repr=False)
    word_list: WordList | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.secret, bytes) or len(self.secret) != KEY_BYTES:
            raise SottovoceError(
                f"a key must be {KEY_BYTES} random bytes; make one with `sottovoce keygen`, "
                f"or with secrets.token_bytes({KEY_BYTES})"
            )

    @classmethod
    def generate(cls) -> "SharedKey":
        return cls(secrets.token_bytes(KEY_BYTES))

    @classmethod
    def read(cls, path: StrPath) -> "SharedKey":
        stored = _FILE.read(Path(path))
        return cls(stored.secret, stored.word_list)

    @classmethod
    def of(cls, key: "SharedKey | StrPath") -> "SharedKey":
        return key if isinstance(key, SharedKey) else cls.read(key)

    def write(self, path: StrPath, *, durable: bool = True) -> None:
        _FILE.write(Path(path), _Stored(self.secret, self.word_list), durable=durable)

    @property
    def fingerprint(self) -> str:
        """A name for the key that is safe to publish."""
        return self.derive("fingerprint", 16).hex()

    def derive(self, label: str, length: int = 32) -> bytes:
        """Bytes for one purpose, which say nothing about those for any other label."""
        info = f"sottovoce/1/{label}".encode()
        return HKDF(SHA256(), length, salt=None, info=info).derive(self.secret)


def keygen(path: StrPath) -> SharedKey:
    """Write a new key to `path`, which must not exist."""
    key, path = SharedKey.generate(), Path(path)
    try:
        path.touch(0o600, exist_ok=False)  # claims the name, even against another keygen
    except FileExistsError:
        raise SottovoceError(
            f"{path} already exists, and a key is never overwritten; choose another name"
        ) from None
    try:
        key.write(path)
    except BaseException:
        path.unlink()
        raise
    return key
