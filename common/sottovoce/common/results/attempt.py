"""The coordinator's record of one attempt at a round. A simulation's audit reads it too."""

from pathlib import Path

from sottovoce.common.protocol.fixed_point import Width
from sottovoce.common.records import Record
from sottovoce.common.storage.formats import Format


class Attempt(Record, frozen=True):
    """`request` is a digest, and `total` the summed residues once the whole cohort has replied."""

    round: int
    number: int
    cohort: tuple[int, ...]
    request: bytes
    scale: int
    width: Width
    sigma: float
    rho: float
    total: bytes | None = None


ATTEMPT = Format("attempt", Attempt, private=True)


def attempt_path(folder: Path, round: int, number: int) -> Path:
    return folder / f"round-{round:03}-{number}"
