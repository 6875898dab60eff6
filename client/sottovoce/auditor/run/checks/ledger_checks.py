"""Checks of the ledger and the policy against what the transcript says was sent."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile

from msgspec.structs import replace

from sottovoce.auditor.run.checks.checklist import Check
from sottovoce.auditor.run.checks.owner_files import OwnerFiles
from sottovoce.client.privacy.budget.ledger import Charge, Ledger, RunCharges
from sottovoce.common.errors import REASONS, Refusal
from sottovoce.common.protocol.request import Request


@dataclass(frozen=True)
class Message:
    """One reply: its values, its bytes, its cost, and the noise found over the noise stated."""

    request: Request
    length: int
    size: int
    rho: float
    noise: float | None


def account_of(messages: Sequence[Message]) -> RunCharges:
    return RunCharges(tuple(Charge(one.request.query.split, one.rho) for one in messages))


def check_ledger(files: OwnerFiles, messages: Sequence[Message], heads: Sequence[bytes]) -> None:
    _check_policy(files, messages)
    if files.ledger is None:
        return
    account = files.ledger.runs.get(files.opening.run, RunCharges())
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


def _check_policy(files: OwnerFiles, messages: Sequence[Message]) -> None:
    run, federation = files.opening.run, files.opening.federation
    if files.opening.any_cohort and not federation.plan.exact:
        dropouts = max(0, len(federation.roster) - files.policy.smallest_cohort)
        federation = replace(federation, plan=replace(federation.plan, dropouts=dropouts))
    runs = files.ledger.runs if files.ledger else {}
    earlier = {name: runs[name] for name in takewhile(run.__ne__, runs)}
    charges = account_of(messages).charges
    for number, message in enumerate(messages):
        spent, fault = Ledger({**earlier, run: RunCharges(charges[:number])}), None
        try:
            files.policy.check_request(
                message.request, message.rho, federation, files.owner_index, spent
            )
        except Refusal as refusal:
            fault = f"should have been refused: {REASONS[refusal.code]}"
        files.checks.note(Check.POLICY, fault, f"round {message.request.round}")
