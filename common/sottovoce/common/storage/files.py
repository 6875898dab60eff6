"""Writing files so that a failure leaves the old state, never half of the new one."""

import errno
import fcntl
import os
import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from sottovoce.common.errors import SottovoceError

StrPath = str | os.PathLike[str]

_DRAFT = re.compile(r"(?<![^/])\.([^/]+)\.[0-9a-f]{8}\.part(?![^/])")


@contextmanager
def naming(path: StrPath) -> Iterator[None]:
    """Make a system error say where: at `path` unless it knows, and never by a draft's name."""
    try:
        yield
    except OSError as error:
        if error.errno is not None:
            error.filename = _DRAFT.sub(r"\1", str(error.filename or path))
        raise


@contextmanager
def replacing(path: Path, *, private: bool = False, durable: bool = True) -> Iterator[BinaryIO]:
    """Open a file that takes the place of `path` only if the block succeeds.

    `private` makes it mode 0600 from the start. `durable` waits until it is on the disk;
    without it a crash may lose the file, which suits only a folder that is itself a draft.
    """
    draft = _draft(path)
    with naming(path):
        mode = 0o600 if private else 0o666
        descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)
        try:
            with os.fdopen(descriptor, "wb") as file:
                yield file
                if durable:
                    file.flush()
                    sync(descriptor)
            if not durable:
                path.unlink(missing_ok=True)  # or ext4 would flush the new file before renaming it
            draft.replace(path)
        except BaseException:
            draft.unlink(missing_ok=True)
            raise
    if durable:
        sync_folder(path.parent)


def write_file(path: Path, data: bytes, *, private: bool = False, durable: bool = True) -> None:
    with replacing(path, private=private, durable=durable) as file:
        file.write(data)


def sync(descriptor: int) -> None:
    """Wait until what was written would survive a power cut."""
    # On macOS, fsync stops at the drive's cache. Network volumes there have nothing stronger.
    if full_sync := getattr(fcntl, "F_FULLFSYNC", None):
        try:
            fcntl.fcntl(descriptor, full_sync)
            return
        except OSError as error:
            if error.errno not in (errno.ENOTSUP, errno.ENOTTY, errno.EINVAL):
                raise
    os.fsync(descriptor)


def sync_folder(folder: Path) -> None:
    """Put a folder's new names on the disk."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        with naming(folder):
            sync(descriptor)
    finally:
        os.close(descriptor)


def require_vacant(path: Path) -> None:
    if path.exists() and not (path.is_dir() and not any(path.iterdir())):
        raise SottovoceError(f"{path} already exists; choose another name")


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """Yield a private draft folder that becomes `path` only if the block succeeds."""
    require_vacant(path)
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = _draft(path)
    with naming(path):
        draft.mkdir(mode=0o700)
        try:
            yield draft
            draft.replace(path)
        except BaseException:
            shutil.rmtree(draft, ignore_errors=True)
            raise


def _draft(path: Path) -> Path:
    return path.with_name(f".{path.name}.{secrets.token_hex(4)}.part")
