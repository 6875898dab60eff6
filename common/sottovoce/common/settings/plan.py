"""What a federation trains, and under which guarantee."""

from typing import Literal, get_args

from sottovoce.common.accounting import rho_of
from sottovoce.common.errors import SottovoceError
from sottovoce.common.records import Record

ModelKind = Literal["logistic", "svm", "bayes", "dictionary"]
Unit = Literal["document", "author"]
Split = Literal["train", "validation", "test"]
SPLITS: tuple[Split, ...] = get_args(Split)


class Plan(Record, frozen=True):
    """`validation` and `test` are the shares of each owner's documents that are held out.

    `balanced` favours rare classes in predictions. A run may go on without `dropouts` owners.
    """

    model: ModelKind = "logistic"
    exact: bool = False
    epsilon: float = 3.0
    delta: float = 1e-6
    colluders: int = 1
    unit: Unit = "document"
    validation: float = 0.1
    test: float = 0.1
    balanced: bool = False
    dropouts: int = 0

    def __post_init__(self) -> None:
        if self.model not in get_args(ModelKind):
            raise SottovoceError(f"the model must be one of {', '.join(get_args(ModelKind))}")
        if self.unit not in get_args(Unit):
            raise SottovoceError("the privacy unit must be document or author")
        if not 0.01 <= self.epsilon <= 1000:
            raise SottovoceError("ε must be from 0.01 to 1000; for no noise, ask for an exact run")
        if not 1e-12 <= self.delta <= 0.01:
            raise SottovoceError("δ must be from 1e-12 to 0.01")
        if self.colluders < 0 or self.dropouts < 0:
            raise SottovoceError("the numbers of colluders and dropouts cannot be negative")
        if self.exact and self.dropouts:
            raise SottovoceError(
                "an exact run cannot allow for dropouts: with no noise, the totals with and "
                "without an owner would give its update away"
            )
        if not (self.validation >= 0 and self.test >= 0 and self.validation + self.test <= 0.9):
            raise SottovoceError(
                "the validation and test shares must be at least 0, and at most 0.9 together"
            )

    @property
    def rho(self) -> float:
        """What a run may charge to the budget. An exact run lies outside it."""
        return 0.0 if self.exact else rho_of(self.epsilon, self.delta)

    @property
    def fewest_owners(self) -> int:
        """Without noise, only a second honest owner hides the first one's update."""
        return self.colluders + self.dropouts + (2 if self.exact else 1)
