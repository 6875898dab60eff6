"""One process at a time in a folder."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sottovoce.common.errors import SottovoceError


@contextmanager
def locked(folder: Path, users: str, *, wait: bool = False) -> Iterator[None]:
    """Hold `folder` against the commands named in `users`. A kill leaves no stale lock."""
    with os.fdopen(os.open(folder / "lock", os.O_RDWR | os.O_CREAT, 0o600), "rb") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise SottovoceError(
                f"{folder} is in use by another {users}; stop it, or wait for it to finish"
            ) from None
        yield
