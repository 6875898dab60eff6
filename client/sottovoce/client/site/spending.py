"""What an owner has spent of its privacy budget, and what is left."""

import math
from pathlib import Path

import numpy as np

from sottovoce.client.privacy.accounts import Accounts
from sottovoce.client.privacy.layout import Site
from sottovoce.client.privacy.ledger import Ledger
from sottovoce.client.privacy.policy import POLICY
from sottovoce.client.site.consent import PINNED
from sottovoce.common.accounting import epsilon_of, rho_of
from sottovoce.common.output import counted
from sottovoce.common.protocol.linear import Classes, Floats
from sottovoce.common.records import Record
from sottovoce.common.settings.plan import Plan, Unit
from sottovoce.common.storage.files import StrPath


class RunCost(Record, frozen=True):
    """`epsilon` is None for an exact run. `finished` means that the owner has its model."""

    run: str
    epsilon: float | None
    replies: int
    finished: bool


class Budget(Record, frozen=True):
    """Each ε is at `delta`, and None where there is no bound.

    `epsilon_spent` is what the noised runs have cost the most exposed document, or author; an
    exact run lies outside it and sets `unbounded`. `epsilon_left` is the largest run that this
    document could still pay for. It is more than the total less what was spent, because runs add
    up in ρ, which grows about as the square of ε. `epsilon_repeated` is more than `epsilon_spent`
    if a text counted several times in a run: from several authors, or before copies were merged.

    `runs_left` says how many accounts, of each `unit`, can pay for how many more runs at
    `epsilon_per_run`. `runs_for_new` is the same for a document that has been in none.
    """

    epsilon_spent: float
    epsilon_left: float | None
    epsilon_total: float | None
    delta: float
    unbounded: bool
    runs: tuple[RunCost, ...]
    epsilon_repeated: float
    unit: Unit
    epsilon_per_run: float
    runs_left: dict[int, int]
    runs_for_new: int | None


def budget(folder: StrPath) -> Budget:
    """Read a site's ledger against its policy."""
    site = Site(Path(folder))
    site.require()
    policy, ledger = POLICY.read(site.policy), site.read_ledger()
    accounts, limited = Accounts(site, ledger), math.isfinite(policy.epsilon_total)
    plan = PINNED.read(site.pinned).plan if site.pinned.exists() else Plan(unit=policy.unit)
    cost = min(plan.rho or math.inf, rho_of(policy.epsilon_per_run, policy.delta))

    def runs_left(spent: Floats) -> Classes:
        return np.maximum((policy.rho_total - spent) // cost, 0).astype(np.int64)

    spent = accounts.most_spent()
    left = max(0.0, policy.rho_total - spent)
    balances = accounts.balances(plan.unit, repeats=True)
    runs, counts = np.unique(runs_left(balances) if limited else [], return_counts=True)
    return Budget(
        epsilon_spent=epsilon_of(spent, policy.delta),
        epsilon_left=epsilon_of(left, policy.delta) if limited else None,
        epsilon_total=policy.epsilon_total if limited else None,
        delta=policy.delta,
        unbounded=ledger.exact,
        runs=run_costs(site, ledger),
        epsilon_repeated=epsilon_of(accounts.most_spent(repeats=True), policy.delta),
        unit=plan.unit,
        epsilon_per_run=epsilon_of(cost, policy.delta),
        runs_left=dict(zip(runs.tolist(), counts.tolist(), strict=True)),
        runs_for_new=int(runs_left(np.array(accounts.floor))) if limited else None,
    )


def run_costs(site: Site, ledger: Ledger) -> tuple[RunCost, ...]:
    delta = POLICY.read(site.policy).delta
    return tuple(
        RunCost(
            run,
            None if account.exact else epsilon_of(account.rho(), delta),
            len(account.charges),
            site.run(run).model.exists(),
        )
        for run, account in ledger.runs.items()
    )


def describe_budget(state: Budget) -> str:
    limit = "with no limit" if state.epsilon_total is None else f"of {state.epsilon_total:g}"
    lines = [
        f"Budget      ε = {state.epsilon_spent:.2f} spent {limit}, at δ = {state.delta:g}, "
        f"by the most exposed {state.unit}"
    ]
    if state.runs_for_new is not None:
        left = [
            f"{counted(count, state.unit)} with {runs or 'none'}"
            for runs, count in sorted(state.runs_left.items(), reverse=True)
        ]
        lines.append(
            f"Runs left   at ε = {state.epsilon_per_run:.3g}: "
            + "; ".join([f"a new {state.unit} has {state.runs_for_new}", *left])
        )
    if state.epsilon_repeated > state.epsilon_spent:
        lines.append(
            f"Repeated    ε = {state.epsilon_repeated:.2f} for the text that counted most often, "
            "from several authors or before copies were merged"
        )
    if state.unbounded:
        lines.append("Unbounded   an exact run has taken place, and no ε covers what it disclosed")
    return "\n".join(lines)
