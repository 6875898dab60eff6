"""Each audited owner's share of the findings."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sottovoce.auditor.intervals import TAIL, Estimate, auc
from sottovoce.auditor.run.attacks.attack_metrics import Scores
from sottovoce.auditor.run.attacks.candidates import Candidates
from sottovoce.auditor.run.checks.ledger_checks import Message
from sottovoce.auditor.run.checks.owner_files import OwnerFiles
from sottovoce.auditor.run.checks.replay import Replay
from sottovoce.common.accounting import epsilon_of


@dataclass(frozen=True)
class OwnerFinding:
    """`rho` is recomputed from the transcript. It and `epsilon` are None if anything was exact."""

    name: str
    documents: int
    trained: int
    messages: tuple[Message, ...]
    head: str
    rho: float | None
    epsilon: float | None
    sound: bool
    disclosure_risk: Estimate
    information_loss: Estimate
    membership: Estimate
    stands_out: bool

    @property
    def bytes_sent(self) -> int:
        return sum(message.size for message in self.messages)

    def as_json(self) -> dict[str, object]:
        return {
            "name": self.name,
            "documents": self.documents,
            "trained": self.trained,
            "messages": len(self.messages),
            "bytes_sent": self.bytes_sent,
            "epsilon": self.epsilon,
            "transcript_head": self.head,
            "checks_passed": self.sound,
            "stands_out": self.stands_out,
            **figures_json(self.disclosure_risk, self.information_loss, self.membership),
        }


def figures_json(linked: Estimate, wrong: Estimate, membership: Estimate) -> dict[str, object]:
    """An observer who guesses links both groups alike, so IL is also DR's chance level."""
    named = {"disclosure_risk": linked, "information_loss": wrong, "membership_auc": membership}
    return {
        **{name: estimate.value for name, estimate in named.items()},
        "chance": wrong.value,
        "intervals": {name: [estimate.low, estimate.high] for name, estimate in named.items()},
    }


def owner_findings(
    owner_files: Sequence[OwnerFiles],
    replays: Sequence[Replay],
    candidates: Candidates,
    scores: Scores,
) -> tuple[OwnerFinding, ...]:
    """Judge each owner's documents by the scores and the threshold fixed for all."""
    threshold, overall = scores.threshold(), auc(*scores.evaluation()).value
    findings = []
    for files, replayed in zip(owner_files, replays, strict=True):
        own = scores.among(candidates.units @ (candidates.owner_indices == files.owner_index) > 0)
        rho = replayed.rho if np.isfinite(replayed.rho) else None
        delta = files.opening.federation.plan.delta
        linked, wrong = own.linked(threshold)
        # The worst of many noisy figures is high by luck, so the interval widens with their number.
        least = auc(*own.evaluation(), TAIL / len(owner_files)).low
        findings.append(
            OwnerFinding(
                name=files.opening.owner,
                documents=len(files.documents),
                trained=replayed.trained,
                messages=replayed.messages,
                head=replayed.head.hex(),
                rho=rho,
                epsilon=None if rho is None else epsilon_of(rho, delta),
                sound=not files.checks.problems,
                disclosure_risk=linked,
                information_loss=wrong,
                membership=auc(*own.evaluation()),
                stands_out=bool(least > overall),
            )
        )
    return tuple(findings)
