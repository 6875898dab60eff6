"""The outcome of a run's audit."""

import math
from dataclasses import asdict, dataclass, field
from functools import cached_property

from msgspec import to_builtins

from sottovoce.auditor.intervals import TAIL, Estimate, auc
from sottovoce.auditor.risk import Guarantee, Risk, Verdict, guarantee_of, overall
from sottovoce.auditor.run.attacks.candidates import Candidates
from sottovoce.auditor.run.attacks.observers import Finding
from sottovoce.auditor.run.checks.checklist import Checked
from sottovoce.auditor.run.checks.replay import Replay
from sottovoce.auditor.run.measured_epsilon import MeasuredEpsilon
from sottovoce.auditor.utility import AccuracyLost, WordsLost
from sottovoce.common.accounting import epsilon_of
from sottovoce.common.settings.federation import Federation


@dataclass(frozen=True)
class OwnerFinding:
    """One owner's share of the findings. `epsilon` is None if anything was exact."""

    sent: Replay
    epsilon: float | None
    disclosure_risk: Estimate
    information_loss: Estimate
    membership: Estimate
    stands_out: bool

    @property
    def bytes_sent(self) -> int:
        return sum(message.size for message in self.sent.messages)

    def as_json(self) -> dict[str, object]:
        return {
            "name": self.sent.name,
            "documents": len(self.sent.member),
            "trained": int(self.sent.member.sum()),
            "messages": len(self.sent.messages),
            "bytes_sent": self.bytes_sent,
            "epsilon": self.epsilon,
            "transcript_head": self.sent.head,
            "checks_passed": self.sent.sound,
            "stands_out": self.stands_out,
            **_figures(self, self.membership),
        }


@dataclass(frozen=True, kw_only=True)
class RunResults:
    """`findings` are over all the audited owners' documents. `key` is the key's fingerprint.

    `worst_case_auc` is what an observer who also knew every other document would reach.
    """

    run: str
    federation: Federation
    key: str
    finished: bool
    checks: tuple[Checked, ...]
    findings: tuple[Finding, ...]
    worst_case_auc: float
    replays: list[Replay] = field(repr=False)
    words_lost: WordsLost
    accuracy: AccuracyLost | None  # None if there is no model, or nothing was held out
    measured_epsilon: MeasuredEpsilon | None
    candidates: Candidates = field(repr=False)

    @property
    def strongest(self) -> Finding:
        """Of equals, the observer who needs to know least."""
        return max(self.findings, key=lambda finding: finding.membership.measured.value)

    @cached_property
    def owners(self) -> list[OwnerFinding]:
        """Each one's documents, judged by the scores and the threshold fixed for all."""
        scores, candidates, found = self.strongest.scores, self.candidates, []
        threshold, pooled = scores.threshold(), self.strongest.membership.measured.value
        for one in self.replays:
            own = scores.among(candidates.units @ (candidates.owner_indices == one.index) > 0)
            epsilon = epsilon_of(one.rho, self.federation.plan.delta)
            figures = *own.linked(threshold), auc(*own.evaluation())
            # The worst of many noisy figures is high by luck, so this end allows for their number.
            stands_out = auc(*own.evaluation(), TAIL / len(self.replays)).low > pooled
            stated = epsilon if math.isfinite(epsilon) else None
            found.append(OwnerFinding(one, stated, *figures, stands_out))
        return found

    @property
    def risks(self) -> list[Risk]:
        return [risk for finding in self.findings for risk in finding.risks]

    @property
    def sound(self) -> bool:
        """Whether the records passed every check that could be made, a canary audit included."""
        refuted = self.measured_epsilon is not None and self.measured_epsilon.refuted
        return not (refuted or any(checked.problems for checked in self.checks))

    @property
    def rebuilt(self) -> bool:
        """Whether the other owners' noise was drawn afresh, for want of their messages."""
        return len(self.owners) < len(self.federation.roster)

    @property
    def top_spender(self) -> OwnerFinding:
        return max(self.owners, key=lambda owner: owner.sent.rho)

    @property
    def epsilon(self) -> float | None:
        return self.top_spender.epsilon

    @property
    def auc_ceiling(self) -> float:
        return self.strongest.membership.ceiling

    @property
    def guarantee(self) -> Guarantee:
        found = guarantee_of(self.risks, self.epsilon) if self.sound else Guarantee.FAILED
        per_copy = found is Guarantee.HOLDS and self.candidates.unmerged
        return Guarantee.PER_COPY if per_copy else found

    @property
    def verdict(self) -> Verdict:
        return overall(self.risks) if self.guarantee.stands else Verdict.SERIOUS

    def as_json(self) -> dict[str, object]:
        best, accuracy = self.strongest, self.accuracy
        each = {one.observer.key: _figures(one, one.membership.measured) for one in self.findings}
        return {
            "run": self.run,
            "verdict": self.verdict.key,
            "guarantee": self.guarantee.value,
            "observer": best.observer.key,
            **each[best.observer.key],
            "worst_case_auc": self.worst_case_auc,
            "auc_ceiling": self.auc_ceiling,
            "epsilon": self.epsilon,
            "delta": None if self.epsilon is None else self.federation.plan.delta,
            "measured_epsilon": to_builtins(self.measured_epsilon),
            "totals": "rebuilt" if self.rebuilt else "recorded",
            "checks_passed": self.sound,
            "checks": {one.check.name.lower(): one.as_json() for one in self.checks},
            "observers": each,
            "risks": [risk.as_json() for risk in self.risks],
            "words_lost": asdict(self.words_lost),
            "accuracy_lost": accuracy and asdict(accuracy),
            "owners": [owner.as_json() for owner in self.owners],
        }


def _figures(found: Finding | OwnerFinding, area: Estimate) -> dict[str, object]:
    """An observer who guesses links both groups alike, so IL is also DR's chance level."""
    linked, wrong = found.disclosure_risk, found.information_loss
    named = {"disclosure_risk": linked, "information_loss": wrong, "membership_auc": area}
    return {
        **{name: estimate.value for name, estimate in named.items()},
        "chance": wrong.value,
        "intervals": {name: [estimate.low, estimate.high] for name, estimate in named.items()},
    }
