"""The checks of an owner's record, and what each found."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import Enum

from sottovoce.common.display import printable

_MOST_PROBLEMS = 5  # told for each check; the rest are counted


class Check(Enum):
    """Each value says what holds if the check passes."""

    TRANSCRIPT = "The transcript is whole and in order, and ends at the signed head"
    LEDGER = "The ledger's charges follow from the transcript"
    POLICY = "Every request was within the owner's policy"
    MASKS = "Every message had its own mask, and looks like random bytes"
    BOUND = "No document, with its copies, added more than the stated bound"
    NOISE = "Under its mask, every message is the right sum plus the stated noise"
    TOTALS = "The coordinator's totals are the sums of the messages"


@dataclass(frozen=True)
class Problem:
    owner: str
    check: Check
    text: str

    def __str__(self) -> str:
        return printable(f"{self.owner}: {self.text}" if self.owner else self.text)


@dataclass(frozen=True)
class Checked:
    """`cases` counts what was examined. With none, the check could not be made."""

    check: Check
    cases: int
    problems: tuple[Problem, ...]

    @property
    def status(self) -> str:
        return "failed" if self.problems else "passed" if self.cases else "not made"

    @property
    def told(self) -> list[str]:
        more = len(self.problems) - _MOST_PROBLEMS
        return [*map(str, self.problems[:_MOST_PROBLEMS]), *[f"and {more:,} more"] * (more > 0)]

    def as_json(self) -> dict[str, object]:
        return {"status": self.status, "cases": self.cases, "problems": self.told}


@dataclass
class Checklist:
    """Collects one owner's results as its record is read."""

    owner: str
    cases: dict[Check, int] = field(default_factory=lambda: dict.fromkeys(Check, 0))
    problems: list[Problem] = field(default_factory=list)

    def note(self, check: Check, problem: str | None = None, where: str = "") -> None:
        self.cases[check] += 1
        if problem is not None:
            self.problems.append(Problem(self.owner, check, f"{where} {problem}".strip()))


def merged(lists: Iterable[Checklist]) -> tuple[Checked, ...]:
    lists = list(lists)
    return tuple(
        Checked(
            check,
            sum(one.cases[check] for one in lists),
            tuple(problem for one in lists for problem in one.problems if problem.check is check),
        )
        for check in Check
    )
