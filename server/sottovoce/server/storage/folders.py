"""The coordinator's folder: the federation file, the TLS key, and a folder for each run."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from sottovoce.common.errors import SottovoceError
from sottovoce.common.results.model import MODEL, Model
from sottovoce.common.results.result import RESULT, Result
from sottovoce.common.settings.federation import FEDERATION, Federation
from sottovoce.common.storage.files import new_folder, sync_folder, write_file
from sottovoce.common.storage.locking import locked
from sottovoce.server.storage.journal import Journal

FEDERATION_FILE = "federation.toml"
CERTIFICATE_FILE = "server.pem"


@dataclass(frozen=True)
class StoredRun:
    """A run is unfinished until it has a result, and is closed once owners have been told."""

    folder: Path

    @property
    def journal(self) -> Journal:
        return Journal(self.folder, self.folder.name.partition("-")[2])

    def federation(self) -> Federation:
        return FEDERATION.read(self.folder / FEDERATION_FILE)

    def keep(self, model: Model, result: Result) -> None:
        MODEL.write(self.folder / "model", model)
        RESULT.write(self.folder / "result.json", result)

    def outcome(self) -> tuple[Model, Result] | None:
        path = self.folder / "result.json"
        if not path.exists():
            return None
        return MODEL.read(self.folder / "model"), RESULT.read(path)

    def note_delivery(self, index: int) -> None:
        (self.folder / f"delivered-{index}").touch()

    def undelivered(self) -> dict[int, str]:
        """The names of the owners who have not said that they have the model, by roster index."""
        names = enumerate(member.name for member in self.federation().roster)
        return {i: name for i, name in names if not (self.folder / f"delivered-{i}").exists()}

    def close(self) -> None:
        write_file(self.folder / "closed", b"")

    @property
    def closed(self) -> bool:
        return (self.folder / "closed").exists()


def read_federation(folder: Path) -> Federation:
    if not (folder / FEDERATION_FILE).is_file():
        raise SottovoceError(
            f"{folder} is not a federation's folder; make one with `sottovoce init`"
        )
    return FEDERATION.read(folder / FEDERATION_FILE)


@contextmanager
def open_folder(folder: Path) -> Iterator[Federation]:
    """Lock the coordinator's folder, and yield its federation."""
    read_federation(folder)  # leave no lock file in a folder that is something else
    with locked(folder, "`serve` or `admit`"):
        yield read_federation(folder)


def stored_runs(folder: Path) -> list[StoredRun]:
    """Oldest first."""
    return [StoredRun(path) for path in sorted(folder.glob("runs/" + "[0-9]" * 6 + "-*"))]


def begin_run(folder: Path, federation: Federation) -> StoredRun:
    number = 1 + max((int(run.folder.name[:6]) for run in stored_runs(folder)), default=0)
    path = folder / "runs" / f"{number:06}-{secrets.token_hex(16)}"
    with new_folder(path) as draft:
        FEDERATION.write(draft / FEDERATION_FILE, federation)
    sync_folder(path.parent)
    sync_folder(folder)
    return StoredRun(path)
