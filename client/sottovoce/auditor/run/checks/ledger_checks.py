"""Checks of the ledger, the policy and the documents' accounts against what was sent."""

import math
from dataclasses import dataclass
from itertools import takewhile

import numpy as np
import polars as pl
from msgspec.structs import replace

from sottovoce.auditor.run.checks.checklist import Check
from sottovoce.auditor.run.checks.owner_files import OwnerFiles
from sottovoce.client.privacy.accounts import Accounts, participants_of
from sottovoce.client.privacy.ledger import Charge, Ledger, RunCharges
from sottovoce.common.errors import REASONS, Refusal, SottovoceError
from sottovoce.common.protocol.linear import Floats
from sottovoce.common.protocol.request import Request
from sottovoce.common.records import pack


@dataclass(frozen=True)
class Message:
    """One reply: its values, its bytes, its cost, and the noise found over the noise stated."""

    request: Request
    length: int
    size: int
    rho: float
    noise: float | None


def check_ledger(files: OwnerFiles, messages: list[Message], heads: list[bytes]) -> RunCharges:
    """Return what the run cost: by its messages, or by the ledger once those are erased."""
    charges = tuple(Charge(one.request.query.split, one.rho) for one in messages)
    sent = RunCharges(charges, b"".join(heads[-1:]))
    _check_policy(files, messages, charges)
    if files.accounts is None:
        return sent
    account = files.accounts.ledger.runs.get(files.opening.run, RunCharges())
    if files.erased:
        return account
    charged, found = len(account.charges), len(messages)
    if Check.TRANSCRIPT not in files.checks.failed:  # it was read to its end without a break
        fault = None
        if found < charged:
            fault = f"was cut: it has {found} entries, and the signed ledger has {charged}"
        elif charged and heads[charged - 1] != account.head:
            fault = "was edited or reordered: it does not end at the head in the signed ledger"
        files.checks.note(Check.TRANSCRIPT, fault, "the transcript")
    if found > charged:
        files.checks.note(Check.LEDGER, f"the ledger lacks the last {found - charged} messages")
    for charge, message in zip(account.charges, messages, strict=False):
        request = message.request
        # The least that a Gaussian mechanism can cost, whatever the owner's accountant says.
        least = math.inf if request.exact else (request.scale / request.sigma) ** 2 / 2
        right = charge.split == request.query.split and math.isclose(charge.rho, message.rho)
        fault = None if right and charge.rho >= least else "was not charged what it cost"
        files.checks.note(Check.LEDGER, fault, f"round {request.round}")
    return sent


def _check_policy(files: OwnerFiles, messages: list[Message], charges: tuple[Charge, ...]) -> None:
    run, federation = files.opening.run, files.opening.federation
    if files.opening.any_cohort and not federation.plan.exact:
        dropouts = max(0, len(federation.roster) - files.policy.smallest_cohort)
        federation = replace(federation, plan=replace(federation.plan, dropouts=dropouts))
    for number, message in enumerate(messages):
        spent, fault = Ledger({run: RunCharges(charges[:number])}), None
        try:
            files.policy.check_request(
                message.request, message.rho, federation, files.owner_index, spent
            )
        except Refusal as refusal:
            fault = f"should have been refused: {REASONS[refusal.code]}"
        files.checks.note(Check.POLICY, fault, f"round {message.request.round}")


@dataclass(frozen=True)
class Spending:
    """The ρ of the most exposed document: `before` this run, and in the `total` of all `runs`.

    `repeated` is the total for a text that counted several times in a run.
    """

    runs: int
    before: float
    total: float
    repeated: float
    exact: bool  # whether some run had no noise, and so lies outside these


def check_accounts(files: OwnerFiles, rho: float) -> Spending | None:
    """`rho` is what the run's noised messages cost. None if the site's records cannot say."""
    if (accounts := files.accounts) is None:
        return None
    ledger = accounts.ledger
    if len(ledger.runs) < 2 and not (files.erased or files.folder.participants.exists()):
        files.checks.note(Check.ACCOUNTS)  # the policy's check covers a first run
        return Spending(1, 0.0, ledger.rho(), ledger.rho(), ledger.exact)
    try:
        totals = accounts.most_spent(), accounts.most_spent(repeats=True)
        if files.erased:
            return Spending(len(ledger.runs), 0.0, *totals, ledger.exact)
        names = accounts.names_of(files.documents)
        before, fault = _paid_earlier(accounts, names, files), None
        if unable := np.count_nonzero(before + rho > files.policy.rho_total * (1 + 1e-9)):
            fault = f"{unable:,} documents took part with too little budget left"
        files.checks.note(Check.ACCOUNTS, fault if rho else None)
        due = participants_of(names, merged=files.opening.merges_copies)
        if pack(accounts.participants(files.folder) or due) != pack(due):
            files.checks.note(Check.ACCOUNTS, "the run was charged to other documents than its own")
    except SottovoceError as error:
        files.checks.note(Check.ACCOUNTS, str(error).replace(f"{accounts.site.path}/", ""))
        return None
    return Spending(len(ledger.runs), before.max(initial=0) + accounts.floor, *totals, ledger.exact)


def _paid_earlier(accounts: Accounts, names: pl.DataFrame, files: OwnerFiles) -> Floats:
    """Counted afresh, since the owner's own count may be at fault.

    A run whose records are lost adds nothing, as they may have been lost after this one began.
    """
    paid, runs = np.zeros(len(names)), accounts.ledger.runs
    earlier = sum(runs[run].rho() > 0 for run in takewhile(files.opening.run.__ne__, runs))
    for rho, who in accounts.runs[:earlier]:
        if who is not None:
            by_author = who.unit == "author" and "author" in names.columns
            listed, times = np.unique(who.authors if by_author else who.texts, return_counts=True)
            # Release 0.1 charged a run once to everything, however often a text was in it.
            costs = rho * times ** (2.0 * files.opening.merges_copies)
            own = names["author" if by_author else "text"]
            paid += own.replace_strict(listed, costs, default=0.0).to_numpy()
    return paid
