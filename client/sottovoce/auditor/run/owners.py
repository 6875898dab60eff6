"""Each audited owner's share of the findings."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sottovoce.auditor.intervals import TAIL, Estimate, auc
from sottovoce.auditor.run.accounts import Message
from sottovoce.auditor.run.candidates import Candidates
from sottovoce.auditor.run.judging import Scores
from sottovoce.auditor.run.records import OwnerRecord
from sottovoce.auditor.run.replay import Replay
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
    records: Sequence[OwnerRecord],
    replays: Sequence[Replay],
    candidates: Candidates,
    scores: Scores,
) -> tuple[OwnerFinding, ...]:
    """Judge each owner's documents by the scores and the threshold fixed for all."""
    threshold, overall = scores.threshold(), auc(*scores.judged()).value
    findings = []
    for record, replayed in zip(records, replays, strict=True):
        own = scores.among(candidates.units @ (candidates.places == record.place) > 0)
        rho = replayed.rho if np.isfinite(replayed.rho) else None
        delta = record.opening.federation.plan.delta
        linked, wrong = own.linked(threshold)
        # The worst of many noisy figures is high by luck, so the interval widens with their number.
        least = auc(*own.judged(), TAIL / len(records)).low
        findings.append(
            OwnerFinding(
                name=record.opening.owner,
                documents=len(record.documents),
                trained=replayed.trained,
                messages=replayed.messages,
                head=replayed.head.hex(),
                rho=rho,
                epsilon=None if rho is None else epsilon_of(rho, delta),
                sound=not record.checks.problems,
                disclosure_risk=linked,
                information_loss=wrong,
                membership=auc(*own.judged()),
                stands_out=bool(least > overall),
            )
        )
    return tuple(findings)
