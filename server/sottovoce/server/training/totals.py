"""What training knows of the owners: it can ask for totals, and nothing else."""

from dataclasses import dataclass
from typing import Protocol

from sottovoce.common.errors import SottovoceError
from sottovoce.common.protocol.linear import Floats
from sottovoce.common.protocol.request import Query
from sottovoce.common.protocol.view import View


@dataclass(frozen=True)
class Total:
    """A sum over all documents, and the deviation of the noise in each of its values."""

    values: Floats
    noise: float


class BudgetSpent(SottovoceError):
    """A dropout used up what was left of the budget."""


class Ask(Protocol):
    def __call__(self, query: Query, view: View | None = None, *, share: float = 1.0) -> Total:
        """Sum a query, spending `share` of the budget that its split has left.

        Shares of what is left, rather than fixed amounts, replan the run after a dropout.
        """
        ...
