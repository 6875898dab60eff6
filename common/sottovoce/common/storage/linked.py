"""Files that many owners of a simulation hold alike, kept on the disk once."""

import hashlib
import threading
from pathlib import Path

from sottovoce.common.storage.files import write_file


class LinkedFiles:
    """Writes private files, and makes equal ones hard links to each other.

    Each is an ordinary file in its folder, so a folder that is copied out is whole.
    """

    def __init__(self) -> None:
        self._first: dict[bytes, Path] = {}
        self._lock = threading.Lock()

    def write(self, path: Path, data: bytes, digest: bytes | None = None) -> None:
        digest = digest or hashlib.sha256(data).digest()
        path.parent.mkdir(mode=0o700, exist_ok=True)
        with self._lock:
            try:
                path.hardlink_to(self._first[digest])
            except (KeyError, OSError):  # some file systems allow few links, or none
                write_file(path, data, private=True, durable=False)
                self._first[digest] = path
