"""Every request that an owner answered in a run, and the very bytes that it sent.

The file is a tag line and then frames. A frame is three 64-bit lengths, that many bytes each of
view, request and reply, and the hash chain's head. The first frame holds the opening in place of a
request. A view is stored with the first request that uses it.
"""

import os
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from sottovoce.common.errors import SottovoceError
from sottovoce.common.federation import Federation
from sottovoce.common.files import replacing
from sottovoce.common.records import Record, check_format, pack, unpack
from sottovoce.common.request import digest

_VERSION = 1
_LENGTHS = struct.Struct("<3Q")
_HEAD_BYTES = 32


class Opening(Record, frozen=True):
    """What a run is pinned to. `key` is a fingerprint, and `documents` their file's digest."""

    run: str
    owner: str
    federation: Federation
    key: str
    documents: bytes


@dataclass(frozen=True)
class Entry:
    """One frame, and where it starts and ends in the file."""

    view: bytes
    request: bytes
    reply: bytes
    head: bytes
    start: int
    end: int


class BrokenTranscript(SottovoceError):
    """The transcript was cut, edited or reordered at some entry. Those before it are sound."""


def start_transcript(path: Path, opening: Opening, *, durable: bool) -> None:
    with replacing(path, private=True, durable=durable) as file:
        file.write(f"sottovoce-transcript/{_VERSION}\n".encode())
        packed = pack(opening)
        _write_frame(file, b"", packed, b"", _link(b"", b"", digest(packed), b""))


def append_entry(
    path: Path, last: Entry, view: bytes, request: bytes, reply: bytes, *, durable: bool
) -> Entry:
    """Write a frame after `last`, over whatever an interrupted write left there."""
    head = _link(last.head, view, digest(request), reply)
    with path.open("r+b") as file:
        file.seek(last.end)
        _write_frame(file, view, request, reply, head)
        end = file.truncate()
        if durable:
            os.fsync(file.fileno())
    return Entry(view, request, reply, head, last.end, end)


def read_transcript(path: Path) -> tuple[Opening, Entry, Iterator[Entry]]:
    """The opening, its frame, and the entries, which are read and checked one at a time."""
    frames = _frames(path)
    first = next(frames, None)
    if first is None:
        raise BrokenTranscript(f"{path} is cut short before its opening")
    try:
        return unpack(first.request, Opening), first, frames
    except ValueError:
        raise BrokenTranscript(f"{path} has no valid opening") from None


def read_entry(path: Path, start: int, previous_head: bytes) -> Entry:
    with path.open("rb") as file:
        file.seek(start)
        return _read_frame(file, previous_head, f"{path} at byte {start}")


def _frames(path: Path) -> Iterator[Entry]:
    with path.open("rb") as file:
        check_format(path, file.readline(80).decode("latin-1").strip(), "transcript", _VERSION)
        head, number = b"", 0
        while file.peek(1):
            entry = _read_frame(file, head, f"{path}, entry {number},")
            yield entry
            head, number = entry.head, number + 1


def _read_frame(file: BinaryIO, previous_head: bytes, where: str) -> Entry:
    start = file.tell()
    lengths = _LENGTHS.unpack(file.read(_LENGTHS.size).ljust(_LENGTHS.size, b"\0"))
    end = start + _LENGTHS.size + sum(lengths) + _HEAD_BYTES
    if end > os.fstat(file.fileno()).st_size:
        raise BrokenTranscript(f"{where} is cut short")
    view, request, reply, head = (file.read(length) for length in (*lengths, _HEAD_BYTES))
    if head != _link(previous_head, view, digest(request), reply):
        raise BrokenTranscript(f"{where} was edited, or is out of order")
    return Entry(view, request, reply, head, start, end)


def _write_frame(file: BinaryIO, view: bytes, request: bytes, reply: bytes, head: bytes) -> None:
    file.writelines(
        [_LENGTHS.pack(len(view), len(request), len(reply)), view, request, reply, head]
    )


def _link(head: bytes, view: bytes, request_digest: bytes, reply: bytes) -> bytes:
    return digest(head + digest(view) + request_digest + digest(reply))
