"""What an owner has spent of its privacy budget, and what is left."""

import math
from pathlib import Path

from sottovoce.client.privacy.budget.policy import POLICY
from sottovoce.client.privacy.storage.folders import Site
from sottovoce.common.accounting import epsilon_of
from sottovoce.common.records import Record
from sottovoce.common.storage.files import StrPath


class RunCost(Record, frozen=True):
    """`epsilon` is None for an exact run. `finished` means that the owner has its model."""

    run: str
    epsilon: float | None
    replies: int
    finished: bool


class Budget(Record, frozen=True):
    """Each ε is at `delta`, and None where there is no bound.

    `epsilon_spent` covers the noised runs; an exact run lies outside it and sets `unbounded`.
    `epsilon_left` is the largest run that would still fit. It is more than the total less what
    was spent, because runs add up in ρ, which grows about as the square of ε.
    """

    epsilon_spent: float
    epsilon_left: float | None
    epsilon_total: float | None
    delta: float
    unbounded: bool
    runs: tuple[RunCost, ...]


def budget(folder: StrPath) -> Budget:
    """Read a site's ledger against its policy."""
    site = Site(Path(folder))
    site.require()
    policy, ledger = POLICY.read(site.policy), site.read_ledger()
    left = policy.rho_left(ledger)
    limited = math.isfinite(policy.epsilon_total)
    return Budget(
        epsilon_spent=epsilon_of(ledger.rho(), policy.delta),
        epsilon_left=epsilon_of(left, policy.delta) if limited else None,
        epsilon_total=policy.epsilon_total if limited else None,
        delta=policy.delta,
        unbounded=ledger.exact,
        runs=tuple(
            RunCost(
                run,
                None if account.exact else epsilon_of(account.rho(), policy.delta),
                len(account.charges),
                site.run(run).model.exists(),
            )
            for run, account in ledger.runs.items()
        ),
    )


def describe_budget(state: Budget) -> str:
    line = f"Budget      ε = {state.epsilon_spent:.2f} spent"
    if state.epsilon_total is None:
        line += f" at δ = {state.delta:g}, with no limit"
    else:
        line += (
            f" of {state.epsilon_total:g}, at δ = {state.delta:g}; "
            f"what is left would pay for one run of ε = {state.epsilon_left:.2f}"
        )
    if state.unbounded:
        line += "\nUnbounded   an exact run has taken place, and no ε covers what it disclosed"
    return line
