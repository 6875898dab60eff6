"""The verdict in plain words, and the audit as a terminal shows it."""

import textwrap
from dataclasses import dataclass

from sottovoce.auditor.intervals import Estimate
from sottovoce.auditor.report.wording import contradictions, share, span, with_span
from sottovoce.auditor.risk import Guarantee, Verdict, overall
from sottovoce.auditor.run.measured_epsilon import describe_epsilon
from sottovoce.auditor.run.results import RunResults
from sottovoce.common.output.display import printable, text_table

_MOST_OWNERS = 20  # in a terminal
_NAME_WIDTH = 40


@dataclass(frozen=True)
class Conclusion:
    tone: Verdict
    headline: str
    reasons: list[str]
    advice: str


def conclusion_of(audit: RunResults) -> Conclusion:
    if not audit.sound:
        faults = [f"{problem}." for checked in audit.checks for problem in checked.told[:1]]
        measured = audit.measured_epsilon
        return Conclusion(
            Verdict.SERIOUS,
            "The record fails its checks" if faults else "The stated ε is false",
            faults + ([describe_epsilon(measured)] if measured and measured.refuted else []),
            "Rely neither on the stated ε nor on the figures below. Keep the folder as it is, and "
            "take part in no further run until the cause is known.",
        )
    verdict, headline, reasons = audit.verdict, audit.verdict.value, _reasons(audit)
    if audit.guarantee is Guarantee.CONTRADICTED:
        found = [
            f"{finding.observer.name}: {line[0].lower()}{line[1:]}"
            for finding in audit.findings
            for line in contradictions(finding.risks)
        ]
        advice = (
            "Do not rely on the stated ε. Copies that were not merged, near-copies, and texts that "
            "other owners hold too can cause this; `sottovoce canary` tests the noise itself."
        )
        headline, reasons = "This run discloses more than its ε allows", found + reasons
    elif verdict is Verdict.SERIOUS:
        headline = "This run reveals which documents were used"
        if overall(audit.risks) is not Verdict.SERIOUS:
            headline = "This run has no guarantee"
        remedy = "Train without --exact" if audit.epsilon is None else "Train at a lower ε"
        advice = (
            "Treat the model and the coordinator's records as you would the documents themselves. "
            f"{remedy} if the other parties must not learn which documents you hold."
        )
    elif verdict is Verdict.SOME:
        headline = "Some disclosure, within the guarantee"
        advice = (
            "Noise limits disclosure and does not abolish it, so this is what a sound run looks "
            "like. If it is more than you can accept, ask for a lower ε, and set it as the "
            "limit in your policy."
        )
    elif verdict is Verdict.NONE_FOUND:
        advice = "A test can only fail to find a leak. What you can rely on is the guarantee."
    else:
        need = " The tests need a few hundred held-out documents, with rare words among them."
        advice = "Rely on the guarantee, not on these measurements."
        advice += need * (verdict is Verdict.TOO_FEW)
    return Conclusion(verdict, headline, reasons, advice)


def _reasons(audit: RunResults) -> list[str]:
    best, plan = audit.strongest, audit.federation.plan
    membership = best.membership.measured
    reasons = []
    if membership.trials:
        one = "a document" if plan.unit == "document" else "an author"
        reasons.append(
            f"Shown {one} that was trained on and one that was not, the strongest observer "
            f"({best.observer.name.lower()}) picks the right one "
            f"{share(membership.value)} of the time ({span(membership)}). "
            "A coin would get 50%."
        )
    if audit.epsilon is None:
        reasons.append("This was an exact run. It added no noise, so nothing bounds that figure.")
    else:
        claim = "The noise guarantees" if audit.guarantee.stands else "The record states"
        reasons.append(
            f"{claim} ε = {audit.epsilon:.2f}, at which the true figure is at most "
            f"{audit.auc_ceiling:.1%}, whatever the observer knows. One who knew every other "
            f"document would reach {audit.worst_case_auc:.1%}."
        )
        if audit.candidates.unmerged:
            reasons.append(
                "Release 0.1 made this run, and did not merge copies of a text. Its ε covers one "
                "copy, and a repeated text is more exposed."
            )
        if shared := int((audit.candidates.cases.holders > 1).sum()):
            reasons.append(
                f"ε is for one {plan.unit} at one owner. The ceiling allows for the {shared:,} "
                "that several owners hold, which are more exposed."
            )
    coordinator = audit.findings[0]
    if (verdict := overall(coordinator.risks)) is Verdict.NONE_FOUND:
        caveat = " in these tests, but a cleverer one may" * (audit.epsilon is None)
        reasons.append(
            f"The coordinator alone, without the key, did no better than guessing{caveat}."
        )
    elif verdict.conclusive:
        reasons.append("Even the coordinator alone, without the key, did better than guessing.")
    if open_tests := sum(not risk.verdict.conclusive for risk in audit.risks):
        reasons.append(
            f"{open_tests} of the {len(audit.risks)} tests had too few cases or too little power "
            "to conclude, and are no evidence of safety."
        )
    if exposed := [owner.sent.name for owner in audit.owners if owner.stands_out]:
        reasons.append(f"More exposed than the other owners: {', '.join(exposed)}.")
    reasons.append("Every message held what it should, and the record is intact.")
    return reasons


def information_lines(audit: RunResults) -> list[str]:
    words, accuracy = audit.words_lost, audit.accuracy
    lines = [
        f"{words.lost:,} of {words.words:,} distinct words ({share(words.share)}) are lost to "
        f"collisions with commoner words. They make up {share(words.share_of_text)} of the text."
    ]
    if accuracy is not None:
        lost = accuracy.lost
        change, ends = "loss", (lost.low, lost.high)
        if lost.value < 0:
            change, ends = "gain", (-lost.high, -lost.low)
        lines.append(
            f"On held-out documents the model's accuracy is {share(accuracy.sanitised.value)}, "
            f"against {share(accuracy.unsanitised.value)} for a model of the owner's own with no "
            f"protection: a {change} of {100 * abs(lost.value):.1f} points "
            f"({100 * ends[0]:.1f} to {100 * ends[1]:.1f})."
        )
    return lines


def owner_rows(audit: RunResults) -> list[list[str]]:
    return [
        [
            owner.sent.name,
            f"{len(owner.sent.member):,}",
            size_text(owner.bytes_sent),
            "none" if owner.epsilon is None else f"{owner.epsilon:.2f}",
            share(owner.disclosure_risk.value) if owner.disclosure_risk.trials else "–",
            share(owner.information_loss.value) if owner.information_loss.trials else "–",
            _figure(owner.membership, False),
            "passed" if owner.sent.sound else "failed",
        ]
        for owner in audit.owners
    ]


OWNER_HEADINGS = ["Owner", "Documents", "Sent", "ε", "DR", "IL", "Membership AUC", "Checks"]


def size_text(size: int) -> str:
    return f"{size / 1e6:,.2f} MB" if size >= 1e5 else f"{size:,} bytes"


def _figure(estimate: Estimate, percent: bool) -> str:
    return with_span(estimate, percent) if estimate.trials else "–"


def run_text(audit: RunResults) -> str:
    conclusion, best = conclusion_of(audit), audit.strongest
    paragraph = printable(" ".join([*conclusion.reasons, conclusion.advice]))
    ceiling = "none in an exact run" if audit.epsilon is None else f"{audit.auc_ceiling:.3f}"
    rows = [
        [finding.observer.name, *(_figure(risk.measured, risk.percent) for risk in finding.risks)]
        for finding in audit.findings
    ]
    lines = [
        f"{conclusion.headline}.",
        textwrap.fill(paragraph, 100, initial_indent="  ", subsequent_indent="  "),
        "",
        "The strongest observer, with 95% intervals:",
        f"  DR   {_figure(best.disclosure_risk, True)} of training documents linked",
        f"  IL   {_figure(best.information_loss, True)} of held-out ones linked; DR = IL is chance",
        f"  AUC  {_figure(best.membership.measured, False)}; chance 0.500, ceiling {ceiling}",
        "",
        text_table([["Observer", "Membership AUC", "Found at 1% false", "Rare-word AUC"], *rows]),
        "",
        _owner_table(audit),
        "",
        "Checks:",
    ]
    for checked in audit.checks:
        lines.append(f"  {checked.status:<8}  {checked.check.value}")
        lines += [f"              {problem}" for problem in checked.told]
    lines += ["", *(textwrap.fill(line, 100) for line in information_lines(audit))]
    if audit.measured_epsilon is not None:
        lines += ["", textwrap.fill(describe_epsilon(audit.measured_epsilon), 100)]
    lines += ["", "These figures were computed without noise, and lie outside ε."]
    return "\n".join(lines)


def _owner_table(audit: RunResults) -> str:
    """Where there are many owners, those who need a look come first."""
    pairs = list(zip(audit.owners, owner_rows(audit), strict=True))
    if len(pairs) > _MOST_OWNERS:
        pairs.sort(key=lambda pair: (pair[0].sent.sound, not pair[0].stands_out))
    rows = [[printable(row[0])[:_NAME_WIDTH], *row[1:]] for _, row in pairs[:_MOST_OWNERS]]
    table = text_table([OWNER_HEADINGS, *rows])
    if more := len(pairs) - len(rows):
        table += f"\n  and {more:,} more, which --json and --report list"
    return table
