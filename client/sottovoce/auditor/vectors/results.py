"""What an audit of vectors found, and how it reads in JSON and in a terminal."""

from dataclasses import asdict, dataclass, field
from typing import NamedTuple

from msgspec import to_builtins

from sottovoce.auditor.intervals import Estimate
from sottovoce.auditor.risk import Guarantee, Risk, Verdict, guarantee_of, overall
from sottovoce.auditor.utility import AccuracyLost, WordsLost
from sottovoce.auditor.vectors.keyed import Findings
from sottovoce.auditor.vectors.paper import wrong_link_rate
from sottovoce.auditor.vectors.trials import WordsRead
from sottovoce.auditor.wording import contradictions, risk_lines, share, with_span
from sottovoce.client.release.file import Header


class Exposure(NamedTuple):
    row: int
    label: str
    text: str
    unique_words: int


@dataclass(frozen=True, kw_only=True, eq=False)
class VectorsAudit:
    header: Header
    documents: int
    candidates: int
    file_name: str
    file_bytes: int
    file_sha256: str
    keyless: Risk
    keyed: Risk
    membership: Risk
    findings: Findings = field(repr=False)
    words_read: WordsRead = field(repr=False)
    own_reference: bool
    paper_disclosure_risk: Estimate
    filter_false_positive_rate: float
    words_lost: WordsLost
    accuracy: AccuracyLost
    exposed: tuple[Exposure, ...] = field(repr=False)

    @property
    def risks(self) -> tuple[Risk, ...]:
        return self.keyless, self.keyed, self.words_read.risk, self.membership

    @property
    def guarantee(self) -> Guarantee:
        return guarantee_of(self.risks, self.epsilon)

    @property
    def verdict(self) -> Verdict:
        return overall(self.risks) if self.guarantee.stands else Verdict.SERIOUS

    @property
    def epsilon(self) -> float | None:
        return self.header.randomiser.epsilon if self.header.randomiser else None

    @property
    def worst(self) -> Risk:
        """The test with the highest rate. Membership is an area, so it is not compared."""
        return max(self.risks[:3], key=lambda risk: risk.measured.value)

    @property
    def disclosure_risk(self) -> float:
        return max(self.worst.measured.value, self.paper_disclosure_risk.value)

    @property
    def paper_wrong_links(self) -> float:
        return wrong_link_rate(self.paper_disclosure_risk.value, self.documents)

    @property
    def advice(self) -> str:
        if self.epsilon is None:
            return (
                "Treat these vectors as you would the text. To share less, make them with "
                "--epsilon, or train together without releasing vectors at all."
            )
        if found := contradictions(self.risks):
            return " ".join([*found, "The stated ε is false; do not release this file."])
        if self.verdict in (Verdict.SERIOUS, Verdict.SOME):
            return f"Randomising at ε = {self.epsilon:g} allows this much. A smaller ε allows less."
        return (
            f"Whatever these tests found, the guarantee at ε = {self.epsilon:g} limits what any "
            "observer can learn about one document."
        )

    def as_json(self) -> dict[str, object]:
        linked = max(self.keyless.measured.value, self.keyed.measured.value)
        return {
            "verdict": self.verdict.key,
            "guarantee": self.guarantee.value,
            "disclosure_risk": self.disclosure_risk,
            "information_loss": wrong_link_rate(linked, self.documents),
            "chance": self.worst.chance,
            "epsilon": self.epsilon,
            **{risk.name: risk.measured.value for risk in self.risks},
            "paper_disclosure_risk": self.paper_disclosure_risk.value,
            "paper_information_loss_links": self.paper_wrong_links,
            "paper_information_loss_collisions": self.filter_false_positive_rate,
            "words_recovered": len(self.words_read.words),
            "words_lost": asdict(self.words_lost),
            "accuracy": asdict(self.accuracy),
            "documents": self.documents,
            "candidates": self.candidates,
            "risks": [risk.as_json() for risk in self.risks],
            "spec": to_builtins(self.header.spec),
            "sha256": self.file_sha256,
        }

    def as_text(self) -> str:
        lost, accuracy = self.words_lost, self.accuracy
        return "\n".join(
            [
                f"{self.verdict.value}. {self.advice}\n",
                *map(risk_lines, self.risks),
                "\nThe paper's measures, which say nothing about safety",
                f"  DR: {with_span(self.paper_disclosure_risk)}",
                f"  IL: {share(self.paper_wrong_links)} as wrong links, "
                f"{share(self.filter_false_positive_rate)} as filter collisions",
                "What sanitising cost",
                f"  words lost to collisions: {lost.lost:,} of {lost.words:,}, "
                f"or {share(lost.share_of_text)} of the text",
                f"  accuracy: {with_span(accuracy.sanitised)}, "
                f"against {share(accuracy.unsanitised.value)} unsanitised",
            ]
        )

    def as_page(self, *, internal: bool = False) -> str:
        """The report. Only an `internal` one holds any document, word or label."""
        from sottovoce.auditor.vectors.report import vectors_page

        return vectors_page(self, internal=internal)
