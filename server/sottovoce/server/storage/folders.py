"""The coordinator's folder: the federation file, the TLS key, and a folder for each run."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from sottovoce.common.errors import SottovoceError
from sottovoce.common.records import Record
from sottovoce.common.results.model import MODEL, Model
from sottovoce.common.results.result import RESULT, Result
from sottovoce.common.settings.federation import FEDERATION, Federation
from sottovoce.common.storage.files import new_folder, sync_folder, write_file
from sottovoce.common.storage.formats import Format
from sottovoce.common.storage.locking import locked
from sottovoce.server.storage.journal import Journal
from sottovoce.server.training.warm_start import Learnt

FEDERATION_FILE = "federation.toml"
CERTIFICATE_FILE = "server.pem"


class _Parent(Record, frozen=True):
    folder: str


_PARENT = Format("parent", _Parent)
LEARNT = Format("learnt", Learnt, private=True)


@dataclass(frozen=True)
class StoredRun:
    """A run is unfinished until it has a result, and is closed once owners have been told."""

    folder: Path

    @property
    def number(self) -> int:
        return int(self.folder.name[:6])

    @property
    def id(self) -> str:
        return self.folder.name.partition("-")[2]

    @property
    def journal(self) -> Journal:
        return Journal(self.folder, self.id)

    @property
    def learnt(self) -> Path:
        """What a later run can start from."""
        return self.folder / "learnt"

    def parent(self) -> "StoredRun | None":
        """The run that this one builds on. It is fixed before round 1, so a replay is the same."""
        path = self.folder / "parent"
        return (
            StoredRun(self.folder.with_name(_PARENT.read(path).folder)) if path.exists() else None
        )

    def federation(self) -> Federation:
        return FEDERATION.read(self.folder / FEDERATION_FILE)

    def keep(self, model: Model, result: Result) -> None:
        MODEL.write(self.folder / "model", model)
        RESULT.write(self.folder / "result.json", result)

    @property
    def finished(self) -> bool:
        return (self.folder / "result.json").exists()

    def result(self) -> Result:
        return RESULT.read(self.folder / "result.json")

    def outcome(self) -> tuple[Model, Result] | None:
        return (MODEL.read(self.folder / "model"), self.result()) if self.finished else None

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


def begin_run(folder: Path, federation: Federation, parent: StoredRun | None) -> StoredRun:
    number = 1 + max((run.number for run in stored_runs(folder)), default=0)
    path = folder / "runs" / f"{number:06}-{secrets.token_hex(16)}"
    with new_folder(path) as draft:
        FEDERATION.write(draft / FEDERATION_FILE, federation)
        if parent is not None:
            _PARENT.write(draft / "parent", _Parent(parent.folder.name))
    sync_folder(path.parent)
    sync_folder(folder)
    return StoredRun(path)
