"""Checks of the ledger and the policy against what the transcript says was sent."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from sottovoce.auditor.run.checks import Check
from sottovoce.auditor.run.records import OwnerRecord
from sottovoce.client.ledger import Account, Charge, Ledger
from sottovoce.common.errors import REASONS, Refusal
from sottovoce.common.request import Request


@dataclass(frozen=True)
class Message:
    """One reply: its values, its bytes, its cost, and the noise found over the noise stated."""

    request: Request
    length: int
    size: int
    rho: float
    noise: float | None


def account_of(messages: Sequence[Message]) -> Account:
    return Account(tuple(Charge(one.request.query.split, one.rho) for one in messages))


def check_accounts(
    record: OwnerRecord, messages: Sequence[Message], heads: Sequence[bytes], *, whole: bool
) -> None:
    """`whole` says that the transcript was read to its end without a break."""
    _check_policy(record, messages)
    if record.ledger is None:
        return
    account = record.ledger.runs.get(record.opening.run, Account())
    charged, found = len(account.charges), len(messages)
    if whole:
        fault = None
        if found < charged:
            fault = f"was cut: it has {found} entries, and the signed ledger has {charged}"
        elif charged and heads[charged - 1] != account.head:
            fault = "was edited or reordered: it does not end at the head in the signed ledger"
        record.checks.note(Check.TRANSCRIPT, fault, "the transcript")
    if found > charged:
        record.checks.note(Check.LEDGER, f"the ledger lacks the last {found - charged} messages")
    for charge, message in zip(account.charges, messages, strict=False):
        request = message.request
        # The least that a Gaussian mechanism can cost, whatever the owner's accountant says.
        least = math.inf if request.exact else (request.scale / request.sigma) ** 2 / 2
        right = charge.split == request.query.split and math.isclose(charge.rho, message.rho)
        fault = None if right and charge.rho >= least else "was not charged what it cost"
        record.checks.note(Check.LEDGER, fault, f"round {request.round}")


def _check_policy(record: OwnerRecord, messages: Sequence[Message]) -> None:
    run, federation = record.opening.run, record.opening.federation
    if record.opening.any_cohort and not federation.plan.exact:
        dropouts = max(0, len(federation.roster) - record.policy.smallest_cohort)
        federation = replace(federation, plan=replace(federation.plan, dropouts=dropouts))
    earlier: dict[str, Account] = {}
    for name, account in (record.ledger.runs if record.ledger else {}).items():
        if name == run:
            break
        earlier[name] = account
    charges = account_of(messages).charges
    for number, message in enumerate(messages):
        spent, fault = Ledger({**earlier, run: Account(charges[:number])}), None
        try:
            record.policy.check_request(
                message.request, message.rho, federation, record.place, spent
            )
        except Refusal as refusal:
            fault = f"should have been refused: {REASONS[refusal.code]}"
        record.checks.note(Check.POLICY, fault, f"round {message.request.round}")
