"""The coordinator's checkpoint: each attempt that it made, and the total that came back.

Training is a function of the totals, so replaying them brings a restarted run to where it was.
No single owner's reply is ever stored.
"""

from dataclasses import dataclass
from pathlib import Path

from sottovoce.common.results.attempt import ATTEMPT, Attempt, attempt_path


@dataclass(frozen=True)
class Journal:
    """One run's folder. `durable` writes wait for the disk."""

    folder: Path
    run: str
    durable: bool = True

    def attempts(self, round: int) -> list[Attempt]:
        found: list[Attempt] = []
        while (path := attempt_path(self.folder, round, len(found) + 1)).exists():
            found.append(ATTEMPT.read(path))
        return found

    def cohort(self) -> tuple[int, ...] | None:
        """Who was still taking part at the last attempt, or None if the run has not begun."""
        rounds = 0
        while attempt_path(self.folder, rounds + 1, 1).exists():
            rounds += 1
        return self.attempts(rounds)[-1].cohort if rounds else None

    def write(self, attempt: Attempt) -> None:
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        path = attempt_path(self.folder, attempt.round, attempt.number)
        ATTEMPT.write(path, attempt, durable=self.durable)
