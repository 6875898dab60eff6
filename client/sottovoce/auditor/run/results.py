"""The outcome of a run's audit."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field

from msgspec import to_builtins

from sottovoce.auditor.risk import Guarantee, Risk, Verdict, guarantee_of, overall
from sottovoce.auditor.run.attacks.candidates import Candidates
from sottovoce.auditor.run.attacks.observers import Finding
from sottovoce.auditor.run.checks.checklist import Checked
from sottovoce.auditor.run.information import Information
from sottovoce.auditor.run.measured_epsilon import MeasuredEpsilon
from sottovoce.auditor.run.owners import OwnerFinding, figures_json
from sottovoce.common.federation import Federation


def strongest(findings: Sequence[Finding]) -> Finding:
    """Of equals, the observer who needs to know least."""
    return max(findings, key=lambda finding: finding.membership.measured.value)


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
    owners: tuple[OwnerFinding, ...]
    information: Information
    measured_epsilon: MeasuredEpsilon | None
    candidates: Candidates = field(repr=False)

    @property
    def strongest(self) -> Finding:
        return strongest(self.findings)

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
        """The owner who spent the most."""
        return max(self.owners, key=lambda owner: (owner.rho is None, owner.rho or 0))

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
        best, accuracy = self.strongest, self.information.accuracy
        return {
            "run": self.run,
            "verdict": self.verdict.key,
            "guarantee": self.guarantee.value,
            "observer": best.observer.key,
            **_figures(best),
            "worst_case_auc": self.worst_case_auc,
            "auc_ceiling": self.auc_ceiling,
            "epsilon": self.epsilon,
            "delta": None if self.epsilon is None else self.federation.plan.delta,
            "measured_epsilon": to_builtins(self.measured_epsilon),
            "totals": "rebuilt" if self.rebuilt else "recorded",
            "checks_passed": self.sound,
            "checks": {one.check.name.lower(): one.as_json() for one in self.checks},
            "observers": {one.observer.key: _figures(one) for one in self.findings},
            "risks": [risk.as_json() for risk in self.risks],
            "words_lost": asdict(self.information.words),
            "accuracy_lost": accuracy and asdict(accuracy),
            "owners": [owner.as_json() for owner in self.owners],
        }


def _figures(finding: Finding) -> dict[str, object]:
    return figures_json(
        finding.disclosure_risk, finding.information_loss, finding.membership.measured
    )
