"""An owner's own limits. The coordinator cannot loosen them."""

import math

from sottovoce.client.ledger import Ledger
from sottovoce.common.accounting import rho_of
from sottovoce.common.errors import Code, Refusal, SottovoceError
from sottovoce.common.federation import Federation
from sottovoce.common.formats import TomlFormat
from sottovoce.common.plan import Plan, Unit
from sottovoce.common.records import Record
from sottovoce.common.request import Request


class Policy(Record, frozen=True):
    """`colluders` is the least that a federation must allow for."""

    epsilon_per_run: float = 3.0
    epsilon_total: float = 8.0
    delta: float = 1e-6
    unit: Unit = "document"
    colluders: int = 1
    smallest_cohort: int = 2
    allow_exact: bool = False

    def __post_init__(self) -> None:
        if not (
            self.epsilon_per_run > 0 and self.epsilon_total > 0 and 1e-12 <= self.delta <= 0.01
        ):
            raise SottovoceError("a policy's ε must be above 0, and its δ from 1e-12 to 0.01")
        if self.colluders < 0 or self.smallest_cohort < 1:
            raise SottovoceError("a policy needs colluders ≥ 0 and smallest_cohort ≥ 1")

    def check_cohort(self, request: Request, federation: Federation, place: int) -> None:
        """Refuse a cohort in which this owner's update would be too exposed."""
        plan, cohort = federation.plan, request.cohort
        if plan.colluders < self.colluders or (self.unit, plan.unit) == ("author", "document"):
            raise Refusal(Code.FEDERATION)
        if place not in cohort or cohort[-1] >= len(federation.roster):
            raise Refusal(Code.COHORT)
        # An exact total, less one over a cohort without this owner, would show its update.
        whole = len(cohort) == len(federation.roster) >= plan.fewest_owners
        if (request.exact or plan.exact) and not (self.allow_exact and plan.exact and whole):
            raise Refusal(Code.EXACT)
        if len(cohort) < max(self.smallest_cohort, plan.colluders + 1):
            raise Refusal(Code.COHORT)

    def check_budget(self, request: Request, rho: float, plan: Plan, ledger: Ledger) -> None:
        """Refuse a charge beyond this policy, or beyond the plan that the owner confirmed.

        Exact requests, which `check_cohort` must have allowed, lie outside the budget.
        """
        if math.isinf(rho):
            return
        run = (
            ledger.runs[request.run].rho(request.query.split, rho)
            if request.run in ledger.runs
            else rho
        )
        if run > min(rho_of(self.epsilon_per_run, self.delta), rho_of(plan.epsilon, plan.delta)):
            raise Refusal(Code.RUN_BUDGET)
        if run + ledger.rho(without=request.run) > rho_of(self.epsilon_total, self.delta):
            raise Refusal(Code.TOTAL_BUDGET)


POLICY = TomlFormat("policy", Policy)
