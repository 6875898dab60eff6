"""Where a run's documents came from, and what has been erased since. None of it is ever sent."""

from datetime import UTC, datetime

from sottovoce.client.privacy.layout import Run
from sottovoce.client.privacy.ledger import RunCharges
from sottovoce.common.records import Record
from sottovoce.common.storage.formats import Format


class Origin(Record, frozen=True):
    """A file, and how it was read. `encoding` is None if it makes no difference to the texts."""

    file: str
    format: str
    encoding: str | None
    text: str
    label: str
    author: str | None


class Counts(Record, frozen=True):
    """Each row is one of these. The `new` and the `reused` take part."""

    new: int
    reused: int
    retired: int
    copies: int


class Intake(Record, frozen=True):
    """What a run began with. Release 0.1 and simulations keep no such record."""

    date: datetime
    origin: Origin
    counts: Counts


class Erasure(Record, frozen=True):
    """`forget` has cut a run's transcript to its opening, and taken some or all of its documents.

    `charges` are the ledger's, which the transcript can no longer restore.
    `model` says that the shared model was an exact one, and has gone too.
    """

    date: datetime
    charges: RunCharges
    model: bool = False


ORIGIN = Format("origin", Origin, private=True)
INTAKE = Format("intake", Intake, private=True)
ERASURE = Format("erasure", Erasure, private=True)


def now() -> datetime:
    return datetime.now(UTC).replace(microsecond=0)


def began(folder: Run) -> datetime:
    """A run with no intake is dated by a file that was written then, and never since."""
    if folder.intake.exists():
        return INTAKE.read(folder.intake).date
    return datetime.fromtimestamp(int(folder.policy.stat().st_mtime), UTC)
